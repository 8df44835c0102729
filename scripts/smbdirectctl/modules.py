# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of kernel modules: which are loaded, which are installed, and their keys."""

import re
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from pathlib import Path

from . import distribution
from .distribution import PACKAGE, install
from .finding import Finding, Level
from .host import STANDALONE, Host
from .text import shell_word

DRIVERS = {"siw": "siw", "rxe": "rdma_rxe"}
# For each consumer, a function that it has only if it was built with SMB Direct.
CONSUMERS = {"cifs": "smbd_get_connection", "ksmbd": "ksmbd_rdma_init"}
OWN_IN_USE = "Until then the kernel uses its own cifs and ksmbd, which work over TCP."
IN_USE = "Unmount SMB shares and stop ksmbd first, or reboot instead."


class Transport(Enum):
    MODULE = "uses smbdirect.ko"
    OWN = "uses the SMB Direct code that came with the kernel, so status does not show its traffic"
    NONE = "was built without SMB Direct"


def loaded(host: Host, name: str) -> bool:
    return host.exists(f"/sys/module/{name}/initstate")


def present(host: Host, name: str) -> bool:
    """Is a consumer in the running kernel, as a module or built in?"""
    return loaded(host, name) or host.exists(
        "/proc/fs/cifs" if name == "cifs" else "/sys/class/ksmbd-control")


def installed(host: Host, name: str) -> dict[str, str]:
    """Map each module that modprobe would load for this one to its file."""
    # --ignore-install does not reach the modules that this one needs.
    plan = host.output("modprobe", "--ignore-install", "--show-depends", name, "--config=/dev/null")
    return {Path(path).name.partition(".")[0]: path
            for path in re.findall(r"^insmod (\S+)", plan, re.MULTILINE)}


def our_name(host: Host) -> str:
    return STANDALONE if STANDALONE in installed(host, STANDALONE) else "smbdirect"


def our_file(host: Host) -> str | None:
    name = our_name(host)
    path = installed(host, name).get(name)
    return path if path and not host.output("modinfo", "-F", "intree", path).strip() else None


def build_log(host: Host) -> str:
    """Return what the build of this kernel's modules recorded."""
    path = our_file(host)
    return host.read(str(Path(path).with_name("edits.log"))) if path else ""


def left_out(log: str, name: str) -> tuple[str, list[str]] | None:
    """Explain why the build went without a module, with any command that would add it."""
    reason = re.search(rf"^left out {name}: (.*)", log, re.MULTILINE)
    if not reason:
        return None
    remedy = re.search(rf"^to add {name}: (.*?)(?:Run: (.*))?$", log, re.MULTILINE)
    advice = f"The package could not rebuild {name}: {reason[1]}. {remedy[1] if remedy else ''}"
    return advice.strip(), [remedy[2]] if remedy and remedy[2] else []


def running_transport(host: Host, name: str) -> Transport:
    if host.exists(f"/sys/module/smbdirect/holders/{name}"):
        return Transport.OWN if our_name(host) == STANDALONE else Transport.MODULE
    built_with = re.search(rf" {CONSUMERS[name]}\b", host.read("/proc/kallsyms"))
    return Transport.OWN if built_with else Transport.NONE


def installed_transport(host: Host, name: str) -> Transport | None:
    plan = installed(host, name)
    if name not in plan:
        return None
    if "smbdirect" in plan and our_name(host) != STANDALONE:
        return Transport.MODULE
    return Transport.OWN if "rdma_cm" in plan else Transport.NONE


def check_transport(host: Host) -> Finding:
    if host.tables:
        return Finding("smbdirect", "ok", "smbdirect.ko is loaded")
    if our_name(host) == STANDALONE:
        return Finding("smbdirect", "warn", f"{STANDALONE}.ko is installed but not loaded",
                       "Samba needs it. It runs beside the kernel's own smbdirect.ko.",
                       ["modprobe smbdirect_socket"])
    if loaded(host, "smbdirect"):
        summary = "the kernel's own smbdirect.ko is loaded, so `smbdirectctl status` cannot work"
        if not our_file(host):
            return Finding("smbdirect", "warn", summary, *install(host))
        users = host.names("/sys/module/smbdirect/holders")
        return Finding("smbdirect", "warn", summary,
                       f"This package's smbdirect.ko is installed: load it instead. {IN_USE}",
                       [" ".join(["rmmod", *users, "smbdirect"]),
                        " ".join(["modprobe -a smbdirect", *users])])
    if our_file(host):
        return Finding("smbdirect", "warn", "smbdirect.ko is installed but not loaded",
                       "Loading cifs or ksmbd loads it. Load it now to check that it works.",
                       ["modprobe smbdirect"])
    return Finding("smbdirect", "fail", "smbdirect.ko is not installed for this kernel",
                   *install(host))


def check_consumer(host: Host, name: str) -> Finding:
    on_disk = installed_transport(host, name)
    running = present(host, name)
    transport = running_transport(host, name) if running else on_disk
    if transport is None:
        return Finding(name, "skip", "neither loaded nor installed")
    summary = f"the {'running' if running else 'installed'} {name} {transport.value}"
    if transport is Transport.MODULE:
        return Finding(name, "ok", summary)

    level: Level = "fail" if transport is Transport.NONE else "warn"
    missing = left_out(build_log(host), name)
    if host.pid_of("smbd") and not host.pid_of("ksmbd.mountd"):
        level, summary = "skip", f"{summary}; Samba does not need it"
    elif missing and not running:
        level = "warn"
    if missing:
        return Finding(name, level, summary, *missing)
    if running and not loaded(host, name):
        return Finding(name, level, summary, "It is built into the kernel, so nothing can "
                       "replace it. Boot a kernel that has it as a module.")
    if on_disk is Transport.MODULE:
        return Finding(name, level, summary, f"The installed one uses smbdirect.ko. {IN_USE}",
                       [f"rmmod {name}", f"modprobe {name}"])
    return Finding(name, level, summary, *install(host))


def versions(host: Host) -> tuple[str | None, str | None, bool]:
    """Return those of our module, loaded and installed, and whether another one is loaded."""
    path = our_file(host)
    name = our_name(host)
    running = [host.read(f"/sys/module/{name}/{key}") for key in ("version", "srcversion")]
    on_disk = [host.output("modinfo", "-F", key, path).strip() if path else ""
               for key in ("version", "srcversion")]
    differs = bool(path and (running[0] or loaded(host, name))) and running != on_disk
    return running[0] or None, on_disk[0] or None, differs


def check_set(host: Host) -> Iterator[Finding]:
    """Say why the installed modules are not used, or that older ones are still loaded."""
    path = our_file(host)
    if not path:
        return
    obstacle = host.output(str(Path(path).with_name("load")), "--obstacle").strip()
    if obstacle:
        commands = (install(host)[1] if host.exists(str(Path(path).with_name("from-dkms")))
                    else ["make install"])
        yield Finding("set", "fail", f"this package's modules are not used: {obstacle}",
                      f"Build them again. {OWN_IN_USE}", commands)
        return
    running, version, differs = versions(host)
    if running and differs:
        name = our_name(host)
        users = host.names(f"/sys/module/{name}/holders")
        if running == version:
            version = "another build of it"
        yield Finding("set", "warn", f"smbdirect {running} is loaded, but {version} is installed",
                      IN_USE, [" ".join(["rmmod", *users, name]),
                               " ".join(["modprobe -a", name, *users])])


def check_later_kernels(host: Host) -> Iterator[Finding]:
    """Warn, before the reboot, of a kernel that would come up with less than this one has."""
    def order(release: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", release)]

    def obstacle(folder: str) -> str:
        if not host.exists(f"{folder}/load"):
            return "this package's modules are not built for it"
        return host.output(f"{folder}/load", "--obstacle").strip()

    running = host.read("/proc/sys/kernel/osrelease")
    releases = host.names("/lib/modules")
    folders = {release: f"/lib/modules/{release}/updates/smbdirect" for release in releases}
    if not any(host.exists(f"{folder}/load") for folder in folders.values()):
        return
    for release, folder in folders.items():
        if order(release) <= order(running) or not host.exists(
                f"/lib/modules/{release}/modules.order"):
            continue
        reboot = f"a reboot into Linux {release} would end SMB Direct"
        if reason := obstacle(folder):
            commands = (install(host)[1] if host.exists(f"/usr/lib/{PACKAGE}/step") else
                        [f"make install KDIR={shell_word(f'/lib/modules/{release}/build')}"])
            yield Finding("kernels", "warn", f"{reboot}: {reason}",
                          "Build the modules for that kernel before you reboot. If the build "
                          "fails, it says what is missing.", commands)
            continue
        have = {file.partition(".")[0] for file in host.names(folders.get(running, "/nowhere"))}
        for name in filter(have.__contains__, CONSUMERS):
            if missing := left_out(host.read(f"{folder}/edits.log"), name):
                yield Finding("kernels", "warn", f"{reboot} for {name}", *missing)


def check_edits(host: Host) -> Iterator[Finding]:
    if misfits := re.findall(r"^misfit ([^:]+):", build_log(host), re.MULTILINE):
        yield Finding("edits", "warn", "these optional patches do not apply to this kernel, and "
                      f"were skipped: {', '.join(misfits)}", "RDMA works without them. For each, "
                      "the file of that name in smbdirect/consumers/edits describes the bug that "
                      "remains. A later release of smbdirect may have a patch that applies.")


def check_driver(host: Host, name: str) -> Iterator[Finding]:
    path, module = our_file(host), DRIVERS[name]
    if not (path and host.exists(f"/sys/module/{module}")):
        return
    edits = build_log(host)
    unfixed = f"the running {name} lacks this package's fixes"
    if missing := left_out(edits, name):
        yield Finding(name, "warn", unfixed, *missing)
    elif not re.search(rf"^applied {name}-", edits, re.MULTILINE):
        return
    elif "O" in host.read(f"/sys/module/{module}/taint"):
        yield Finding(name, "ok", f"the running {name} has this package's fixes")
    else:
        yield Finding(name, "warn", unfixed, "It is the kernel's own driver. Reloading it removes "
                      "its devices, so add them again afterwards. Or reboot instead.",
                      [f"rmmod {module}", f"modprobe {module}"])


def check_symbols(host: Host) -> Iterator[Finding]:
    """Explain a refusal to load, of which modprobe says only "Invalid argument"."""
    refusals = dict(re.findall(r"\b(smbdirect|cifs|ksmbd): (?:disagrees about version of symbol|"
                               r"Unknown symbol) (\w+)", host.output("dmesg")))
    for name, symbol in refusals.items():
        if loaded(host, name):
            continue
        advice, commands = install(host)
        if name == "smbdirect":
            advice = ("It was built for another RDMA stack than the one that runs. With a "
                      "vendor's stack (OFED), first set RDMA_DIR in "
                      f"/etc/default/{PACKAGE} to the folder of its headers and Module.symvers.")
        else:
            advice = f"It was built for another smbdirect.ko or kernel. {advice}"
        yield Finding("symbols", "fail", f"the kernel refused to load {name}, because the symbol "
                      f"{symbol} is missing or has another version", advice, commands)


def check_signing(host: Host) -> Finding:
    enforced = (host.read("/sys/module/module/parameters/sig_enforce") == "Y" or
                re.search(r"\[(integrity|confidentiality)\]",
                          host.read("/sys/kernel/security/lockdown")))
    if not enforced:
        return Finding("signing", "ok", "the kernel does not require signed modules")
    if host.tables:
        return Finding("signing", "ok", "the kernel accepted the signature of smbdirect.ko")
    path = our_file(host)
    if not path:
        return Finding("signing", "skip", "the kernel requires signed modules; "
                       "run doctor again once smbdirect.ko is installed")
    enrol = f"mokutil --import {distribution.dkms_key(host)}"
    confirm = "Then reboot, and confirm the key at the console with the password you chose."
    signer = host.output("modinfo", "-F", "signer", path).strip()
    if not signer:
        return Finding("signing", "fail", "the kernel requires signed modules, and smbdirect.ko "
                       "is not signed",
                       "The package signs what it builds. If you used `make install`, run "
                       f"`make uninstall` first. Enrol the package's key. {confirm} {OWN_IN_USE}",
                       [*install(host)[1], enrol])
    keys = [line for line in host.read("/proc/keys").splitlines() if " asymmetri" in line]
    if not keys:
        return Finding("signing", "skip", "run doctor as root to see the kernel's keys")
    if any(signer in key for key in keys):
        return Finding("signing", "ok", f"the kernel trusts {signer}, which signed smbdirect.ko")
    return Finding("signing", "fail",
                   f"the kernel lacks the key that signed smbdirect.ko: {signer}",
                   f"Enrol the key. {confirm} {OWN_IN_USE}", [enrol])


def check(host: Host) -> Iterator[Finding]:
    causes = [*check_set(host), *check_symbols(host), check_signing(host)]
    blocker = next((one.label for one in causes
                    if one.level == "fail" and one.check != "symbols"), None)
    for finding in (check_transport(host), *(check_consumer(host, name) for name in CONSUMERS),
                    *(found for name in DRIVERS for found in check_driver(host, name))):
        # Loading a module again would only give the kernel's own again.
        if blocker and finding.commands:
            finding = replace(finding, advice=f"See `{blocker}` below.", commands=())
        yield finding
    yield from causes
    yield from check_edits(host)
    yield from check_later_kernels(host)
