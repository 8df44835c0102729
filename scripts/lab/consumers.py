# SPDX-License-Identifier: GPL-2.0
"""The kernel's modules that the package rebuilds: built once for all checkouts and variants."""

import os
import re
import shutil
from pathlib import Path

from .host import CACHE, JOBS, LabError, digest, locked, run, say
from .kernels import Kernel

KEPT = 12   # results, for each kernel
INPUTS = ("scripts/package/build-consumers", "scripts/package/common.sh",
          "scripts/package/edits.py", "smbdirect/consumers/**/*", "smbdirect/compat/**/*",
          "include/**/*", "smbdirect/protocol/transform.?")


def folder(kernel: Kernel) -> Path:
    """Return where they are compiled. Lock it to use it."""
    return CACHE / "consumers" / kernel.path.name / "out"


def compile_against(kernel: Kernel, core: Path, *arguments: str) -> str:
    """Build them. What a user's build would go without is an error here."""
    output = run(core / "scripts/package/build-consumers", kernel.path, kernel.source, core,
                 folder(kernel), *kernel.variables, f"-j{JOBS}", "KCFLAGS=-Werror", *arguments)
    if re.search(r"^smbdirect: misfit |does not (fit|build)", output, re.MULTILINE):
        raise LabError(f"not every edit fits and builds on {kernel.source}:\n{output}")
    return output


def inputs(kernel: Kernel, core: Path) -> str:
    """Hash what the modules are made from, which is none of smbdirect.ko but its exports."""
    parts: list[str | bytes] = [str(kernel.image.stat().st_mtime_ns),
                                run("modinfo", "-F", "version", core / "smbdirect.ko")]
    for line in sorted((core / "Module.symvers").read_text().splitlines()):
        checksum, symbol, module, *rest = line.split("\t")
        parts += [checksum, symbol, Path(module).name, *rest]
    for path in sorted(path for pattern in INPUTS for path in core.glob(pattern)):
        if path.is_file():
            content = path.read_bytes()
            if path.suffix == ".h":
                content = b" ".join(re.sub(rb"(?s)/\*.*?\*/", b" ", content).split())
            parts += [path.name, content]
    return digest(*parts)


def make(kernel: Kernel, core: Path, result: Path) -> None:
    out = folder(kernel)
    if not out.exists():
        say(f"building cifs and ksmbd for the {kernel.name} kernel: once only, a few minutes")
    output = compile_against(kernel, core, "-s")
    if re.search(r"\bwarning\b", output, re.IGNORECASE):
        raise LabError(f"building {out} gave warnings:\n{output}")
    partial = out.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    for name in [*(out / "modules.list").read_text().split(), "edits.log"]:
        shutil.copy(out / name, partial)
    partial.rename(result)


def modules(kernel: Kernel, core: Path) -> dict[str, Path]:
    """Return the modules for the smbdirect.ko that was built in a copy of the checkout."""
    results = folder(kernel).with_name("results")
    result = results / inputs(kernel, core)
    # The copy has links of its own, so that a result can go while guests still use it.
    own = core / ".consumers"

    def link() -> bool:
        with locked(results):
            results.mkdir(exist_ok=True)
            if not result.exists():
                return False
            os.utime(result)
            own.mkdir(exist_ok=True)
            for path in result.iterdir():
                if not (own / path.name).exists() or not path.samefile(own / path.name):
                    (own / "new").unlink(missing_ok=True)
                    os.link(path, own / "new")
                    (own / "new").replace(own / path.name)
            found.update({path.stem: own / path.name for path in result.glob("*.ko")})
            for old in sorted(results.iterdir(), key=os.path.getmtime)[:-KEPT]:
                shutil.rmtree(old)
            return True

    found: dict[str, Path] = {}
    while not link():
        with locked(folder(kernel)):
            if not result.exists():
                make(kernel, core, result)
    return found
