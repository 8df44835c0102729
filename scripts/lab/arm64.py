# SPDX-License-Identifier: GPL-2.0
"""Boot arm64 in QEMU: with 64 KiB pages for the KUnit suites and a mount, and big-endian."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import builds, debian, kernels, kunit
from .guests import dependencies
from .host import CACHE, ROOT, LabError, locked, run, say
from .kernels import CROSS_COMPILE, Kernel, Recipe
from .machine import REPORT
from .smb import SMALLEST_TRANSFORM

HERE = Path(__file__).parent
LARGE_PAGES = Recipe(kernels.CURRENT, ("arm64", "large-pages"), 12, stock_smb=False, arch="arm64")
# Later kernels have marked it broken.
BIG_ENDIAN = Recipe(kernels.LTS, ("arm64", "big-endian"), 4, arch="arm64")
WAYS = ("cache=strict", "cache=none", "sign", "seal")
SIZE = 5_000_001

Outcomes = dict[str, str]   # "passed", "skipped", or what went wrong


def programs() -> Path:
    root = CACHE / "arm64-root"
    with locked(root):
        if not root.exists():
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            debian.unpack("busybox-static iproute2 ksmbd-tools", "bookworm", partial, True, "arm64")
            shutil.rmtree(partial / "usr/share")
            partial.rename(root)
    return root


def boot(kernel: Kernel, root: Path) -> str:
    """Return the console's output. The guest has no network device."""
    image = root.with_suffix(".cpio")
    run("sh", "-c", 'find . | cpio -o -H newc -R 0:0 >"$0"', image, cwd=root)
    log = kernel.path / "console.log"
    say(f"booting {kernel.name}; its output goes to {log}")
    run("timeout", "1800", "qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a57",
        "-accel", "tcg", "-m", "3G", "-nic", "none", "-display", "none", "-monitor", "none",
        "-serial", f"file:{log}", "-no-reboot", "-kernel", kernel.image, "-initrd", image,
        "-append", "console=ttyAMA0 panic=-1")
    return log.read_text(errors="replace")


def judge(log: str, *folders: str) -> Outcomes:
    cases = kunit.parse(log)
    outcomes = {"the kernel's log": "\n".join(REPORT.findall(log)) or "passed"}
    for name in kunit.declared(*(path for folder in folders
                                 for path in sorted(ROOT.glob(f"kunit/{folder}/*.c")))):
        case = cases.get(name, kunit.Case(False, False, "it did not run"))
        outcomes[name] = case.log if not case.passed else "skipped" if case.skipped else "passed"
    return outcomes


def in_order(modules: dict[str, Path], names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        path = modules[name.replace("-", "_")]
        yield from in_order(modules, dependencies(path))
        yield path


def judge_mount(way: str, fact: str) -> str:
    counters = dict(re.findall(r"(\w+)_bytes=(\d+)", fact))
    tail = 4096 if way.startswith("cache=") else SMALLEST_TRANSFORM
    intact = re.match(r"(\w{64}) \1 \1 ", fact)
    moved = all(int(counters.get(name, 0)) >= SIZE - tail for name in ("rdma_read", "rdma_write"))
    return "passed" if intact and moved else fact or "the mount failed"


def large_pages(root: Path) -> Outcomes:
    kernel = kernels.made("arm64-64k", LARGE_PAGES)
    modules = dict(builds.build(kernel, "kunit").modules)
    shutil.copytree(programs(), root, symlinks=True)
    shutil.copy(HERE / "arm64-init.sh", root / "init")
    loaded: list[Path] = []
    for folder, names in (("modules", (*builds.modules_in(kernel.path), "cifs", "ksmbd")),
                          ("suites", ("smbdirect_protocol_kunit", "smbdirect_live_kunit"))):
        (root / folder).mkdir()
        for path in in_order(modules, names):
            if path not in loaded:
                loaded.append(path)
                shutil.copy(path, root / folder / f"{len(loaded):02}.ko")
    log = boot(kernel, root)
    facts = dict(re.findall(r"^fact (\S+) (.*)", log, re.MULTILINE))
    return {"page size": "passed" if facts.get("page") == "64 kB" else str(facts.get("page")),
            **{f"mount with {way}": judge_mount(way, facts.get(way, "")) for way in WAYS},
            **judge(log, "protocol", "live")}


def big_endian(root: Path) -> Outcomes:
    kernel = kernels.made("arm64-big-endian", BIG_ENDIAN)
    copy = builds.WORKSPACE / kernel.name
    root.mkdir()
    with locked(copy):
        builds.mirror(copy)
        run(*kernel.make(f"M={copy}/kunit", "W=1", "KCFLAGS=-Werror",
                         "CONFIG_SMBDIRECT_LIVE_KUNIT_TEST=", "modules"))
        shutil.copy(copy / "kunit/smbdirect_protocol_kunit.ko", root / "suites.ko")
    run(f"{CROSS_COMPILE}gcc", "-mbig-endian", "-nostdlib", "-static", "-o", root / "init",
        HERE / "load-module.S")
    header = run("readelf", "-h", root / "suites.ko")
    return {"byte order": "passed" if "big endian" in header else header,
            **judge(boot(kernel, root), "protocol")}


def main(names: list[str]) -> int:
    machines = {"large-pages": large_pages, "big-endian": big_endian}
    if unknown := set(names) - set(machines):
        raise LabError(f"there is no machine {min(unknown)!r}; choose from {', '.join(machines)}")
    outcomes: list[str] = []
    for name in names or machines:
        with tempfile.TemporaryDirectory() as folder:
            for test, outcome in machines[name](Path(folder, "root")).items():
                outcomes.append(outcome)
                if outcome != "passed":
                    print(f"{name}: {test}: {outcome}")
    passed, skipped = outcomes.count("passed"), outcomes.count("skipped")
    failed = len(outcomes) - passed - skipped
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return int(failed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except LabError as error:
        sys.exit(f"lab: {error}")
