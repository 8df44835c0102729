# SPDX-License-Identifier: GPL-2.0
"""Build the set for each series of Linux in Debian's archive, and mount with it on some.

Linux 6.1 is Debian 12's own kernel, in QEMU. That needs root.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from . import builds, consumers, debian, kernels, kunit, oldest, smb
from .builds import Build
from .guests import Guest, pair
from .host import CACHE, JOBS, ROOT, LabError, digest, holds, locked, run, say, wait_for
from .kernels import Kernel, Recipe, Series

OLDEST = (6, 12)
STOCK = "6.1"
BOOTED = ("6.12", "6.18", "7.0", "7.2", "7.3")
WAYS = ("cache=strict", "cache=none", "sign", "seal")
# Those that rest most on the kernel's own helpers, which differ between releases.
SUITES = ("smbdirect_memory", "smbdirect_rdma", "smbdirect_bounce", "smbdirect_async")
STATUS = "/proc/net/smbdirect"
EXPORTERS = ("arch/um", "arch/x86/um", "arch/x86/lib", "crypto", "drivers/base", "drivers/char",
             "drivers/infiniband/core", "fs", "init", "kernel", "lib", "mm", "net", "security")
# Those that a macro exports, or that User-Mode Linux renames.
GENERATED = """param_ops_byte param_ops_int param_ops_uint param_ops_ullong param_ops_ulong
    param_ops_ushort get_random_u8 get_random_u16 get_random_u32 get_random_u64 kstrtoint_from_user
    param_get_int _dev_info ibdev_err ibdev_warn kernel_in6addr_any kernel_sigprocmask
    kernel_strrchr""".split()


def series_of(version: str) -> str:
    return version.rpartition(".")[0]


def on_offer() -> dict[str, bool]:
    """Tell, for each series' latest release and the oldest of all, whether it is to be booted."""
    versions = [version for version in debian.kernel_sources()
                if tuple(map(int, version.split("."))) >= OLDEST]
    latest = {series_of(version): version for version in versions}
    return dict.fromkeys(versions[:1], False) | {
        version: series in BOOTED for series, version in latest.items()}


def recipe(version: str) -> Recipe:
    lts = ("lts",) if series_of(version) == kernels.LTS.version else ()
    return Recipe(Series(version), ("base", *lts, "matrix"), 12, stock_smb=False)


def bootable(version: str) -> Kernel:
    for name in ("fast", "lts"):
        series = kernels.RECIPES[name].series
        if series.version == series_of(version) and version == run(
                "make", "-s", "-C", kernels.source(series), "kernelversion").strip():
            return kernels.kernel(name)
    return kernels.made(f"matrix-{version}", recipe(version))


def prepared(version: str) -> Kernel:
    """Return a kernel that has only its headers, and the exports that its source names."""
    kernel = Kernel(version, kernels.source(Series(version)),
                    CACHE / "kernels" / f"headers-{version}")
    wanted = kernels.wanted_config(recipe(version))
    stamp, inputs = kernel.path / "prepared", digest(wanted, *EXPORTERS, *GENERATED)
    with locked(kernel.path):
        if not holds(stamp, inputs):
            kernels.configure(kernel, wanted)
            run(*kernel.make("modules_prepare"))
            names = run("grep", "-rhoP", "--include=*.[chS]", "--exclude-dir=smbdirect",
                        r"\bEXPORT_\w*SYMBOL\w*\(\s*\K\w+", *EXPORTERS, cwd=kernel.source).split()
            (kernel.path / "Module.symvers").write_text("".join(
                f"0x00000000\t{name}\tvmlinux\tEXPORT_SYMBOL\t\n"
                for name in sorted({*names, *GENERATED})))
            stamp.write_text(inputs)
    return kernel


def compile_set(kernel: Kernel, copy: Path) -> None:
    """Build as a user would, but with any warning an error."""
    output = run("make", "-s", "-C", copy, f"-j{JOBS}", f"KDIR={kernel.path}", "ARCH=um", "W=1",
                 "KCFLAGS=-Werror")
    with locked(consumers.folder(kernel)):
        output += consumers.compile_against(kernel, copy, "-s")
    if re.search(r"\bwarning\b", output, re.IGNORECASE):
        run("make", "-s", "-C", copy, "clean")
        raise LabError(output)


def try_mount(client: Guest, server: Guest, way: str) -> None:
    with smb.mounted(client, server.address, way) as path:
        smb.copy_both_ways(client, server, path)
        direct = ("rdma_read_bytes", "rdma_write_bytes")
        # The edits for RDMA transforms are optional.
        transforms = "placed=1" in client.out("cat /proc/fs/cifs/rdma_transforms 2>/dev/null || :")
        tail = smb.SMALLEST_TRANSFORM if transforms else 4096
        placed = transforms or way.startswith("cache=")
        for counter in direct if placed else ("sent_bytes", "recv_bytes"):
            if (moved := smb.total(server, counter)) < smb.COPIED - tail:
                raise LabError(f"with {way}, {counter} is only {moved}")
        if "SMBDirect" not in client.out("cat /proc/fs/cifs/DebugData"):
            raise LabError("DebugData does not show the connection")
    wait_for(lambda: not smb.connections(server), "the connection to go")


def leave_with_a_file_open(client: Guest, server: Guest) -> None:
    """Then it is an oplock that holds ksmbd's connection last."""
    with smb.mounted(client, server.address) as path:
        client.run(f"exec 3>{path}/open; for id in $(cut -d ' ' -f 1 {STATUS}/connections); do "
                   f"echo ${{id#id=}} >{STATUS}/disconnect; done; exec 3>&-")
    wait_for(lambda: server.out(f"cat {STATUS}/budget").startswith("connections=0 "),
             "the server to free its connections", 20)


def mount_in_both_roles(modules: Build) -> None:
    for driver in ("rxe", "siw"):
        with pair(modules, builds.build(kernels.kernel("fast")), driver) as guests:
            for client, server in (guests, guests[::-1]):
                ksmbd = smb.Server(server)
                for way in WAYS:
                    try_mount(client, server, way)
                leave_with_a_file_open(client, server)
                ksmbd.stop()
            guests[0].assert_clean()


def run_suites(modules: Build) -> None:
    for driver in ("rxe", "siw"):
        with Guest(modules, driver) as guest:
            for suite in SUITES:
                kunit.select(guest, suite)
                cases = kunit.run(guest, "smbdirect_live_kunit", address=guest.address,
                                  driver=driver)
                if logs := [case.log for case in cases.values() if not case.passed]:
                    raise LabError("\n".join([f"on {driver}:", *logs]))


def boot_stock() -> None:
    if os.geteuid():
        raise LabError(f"Linux {STOCK} is booted in a Debian system, and making that needs root")
    run(sys.executable, "-m", "pytest", "-c", "scripts/pytest.ini", "-k", "default_kernel",
        "scripts/tests/package_scenario.py", cwd=ROOT)


def check(version: str, boot: bool) -> None:
    copy = builds.WORKSPACE / f"headers-{version}"
    stamp = copy / f".passed-{boot}"
    with locked(copy):
        state = digest(builds.mirror(copy), Path(__file__).read_bytes())
        if holds(stamp, state):
            return
        say(f"Linux {version}: {'building and booting' if boot else 'building'}")
        if boot:
            modules = builds.build(bootable(version), "kunit")
            run_suites(modules)
            mount_in_both_roles(modules)
        else:
            compile_set(prepared(version), copy)
        stamp.write_text(state)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make matrix ARGS=", description=__doc__)
    parser.add_argument("versions", nargs="*", help="only these releases, such as 6.12.38")
    parser.add_argument("--boot", action=argparse.BooleanOptionalAction,
                        help="boot each of them, or none")
    options = parser.parse_args()
    plan = on_offer() | {STOCK: True}
    failed = 0
    versions = options.versions or list(plan)
    for version in versions:
        boot = plan.get(version, False) if options.boot is None else options.boot
        Guest.recent.clear()
        try:
            if version != STOCK:
                check(version, boot)
            elif boot:
                boot_stock()
            else:
                oldest.compile_transport()
            print(f"{version:10}{'booted' if boot else 'compiled'}", flush=True)
        except LabError as error:
            failed += 1
            print(f"{Guest.recent_logs()}{error}\n{version:10}FAILED", flush=True)
    print(f"{len(versions) - failed} passed, {failed} failed")
    return int(failed > 0 or not versions)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"lab: {error}")
