# SPDX-License-Identifier: GPL-2.0
"""The linters. Each check returns if all is well, and raises LabError with its findings if not."""

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path

import lab
from lab import kernels
from lab.builds import WORKSPACE, sources
from lab.host import CACHE, ROOT, LabError, digest, run

from . import storeys

# This sparse cannot follow guard(), so locks are left to lockdep.
SPARSE = {"C": "1", "CF": "-D__CHECK_ENDIAN__ -Wsparse-error -Wno-context",
          "CHECK": "sparse -include $(SMBDIRECT_ROOT)/scripts/lint/old-sparse.h"}


def kernel_tree() -> Path:
    return kernels.source(kernels.CURRENT)


def written_in(suffixes: str, interpreter: str = "") -> list[Path]:
    """List the files with one of the suffixes, or whose #! line names the interpreter."""
    def runs_under(path: Path) -> bool:
        return bool(re.match(rf"#!.*\b{interpreter}\b".encode(), (ROOT / path).read_bytes()))

    return [path for path in (*sources(), Path(".ci/run"))
            if path.suffix in suffixes.split() or (interpreter and runs_under(path))]


def each_file(command: list[str], files: list[Path]) -> None:
    """Run a slow linter, which prints nothing for a good file, on those not yet seen to pass."""
    passed = CACHE / "lint"
    passed.mkdir(parents=True, exist_ok=True)
    tool = digest(*command, Path(command[0]).read_bytes())
    findings = ""
    for path in files:
        stamp = passed / digest(tool, path, (ROOT / path).read_bytes())
        if stamp.exists():
            continue
        if output := run(*command, path, cwd=ROOT, check=False):
            findings += output
        else:
            stamp.touch()
    if findings:
        raise LabError(findings)


def checkpatch() -> None:
    command = [f"{kernel_tree()}/scripts/checkpatch.pl", "--no-tree", "--terse", "--no-summary",
               "--show-types", "--file"]
    files = written_in(".c .h")
    each_file(command, [path for path in files if not path.is_relative_to("scripts")])
    # User space has no __packed and its like to prefer.
    each_file([*command, "--ignore=PREFER_DEFINED_ATTRIBUTE_MACRO"],
              [path for path in files if path.is_relative_to("scripts")])


def kernel_doc() -> None:
    each_file([f"{kernel_tree()}/scripts/kernel-doc", "-none", "-Wall"],
              [path for path in written_in(".c .h") if b"/**\n" in (ROOT / path).read_bytes()])


def shellcheck() -> None:
    run("shellcheck", *written_in(".sh .bash", "(ba|da)?sh"), cwd=ROOT)


def flake8() -> None:
    run(sys.executable, "-m", "flake8", *written_in(".py", "python3"), cwd=ROOT)


def mypy() -> None:
    files = [path for path in written_in(".py", "python3")
             if not path.is_relative_to("scripts/tests")]
    # Every script without a suffix is __main__ to mypy, so each needs a run of its own.
    groups = [[path for path in files if path.suffix], *([p] for p in files if not p.suffix)]
    for group in groups:
        run("env", f"MYPYPATH={ROOT}/scripts", sys.executable, "-m", "mypy", "--strict",
            "--explicit-package-bases", f"--cache-dir={WORKSPACE}/mypy", *group, cwd=ROOT)


def sparse(kernel: str) -> None:
    """Build the product with W=1 and sparse, and make sure that sparse really ran."""
    build = functools.partial(lab.build, lab.kernel(kernel), variant="sparse", variables=SPARSE)
    build()
    try:
        build("scripts/lint/canary")
    except LabError as error:
        if "restricted __le32" in str(error):
            return
        raise
    raise LabError("sparse missed the fault in scripts/lint/canary: kbuild may have skipped it")


def docs(output: Path = WORKSPACE / "docs") -> None:
    run("env", f"srctree={kernel_tree()}", sys.executable, "-m", "sphinx", "-q", "-E", "-W",
        "--keep-going", "-b", "html", ROOT / "Documentation", output)


CHECKS: dict[str, Callable[[], None]] = {
    "flake8": flake8,
    "mypy": mypy,
    "shellcheck": shellcheck,
    "checkpatch": checkpatch,
    "kernel-doc": kernel_doc,
    "sphinx": docs,
    "storeys": storeys.check,
    "sparse-7.3": functools.partial(sparse, "fast"),
    "sparse-6.12": functools.partial(sparse, "lts"),
}
