# SPDX-License-Identifier: GPL-2.0
"""Packages from Debian: the tools to install, and archives to unpack in the cache."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from .host import CACHE, ROOT, LabError, locked, run, say

# Each with what its address adds to the mirror's.
KERNEL_ARCHIVES = (("", "trixie"), ("", "trixie-backports"), ("-security", "trixie-security"))


def wanted_packages(lists: list[Path]) -> list[str]:
    lines = (line for path in lists for line in path.read_text().splitlines())
    return sorted({word for line in lines for word in line.partition("#")[0].split()})


def install(everything: bool) -> None:
    """Install what is missing: for the lab alone, or for every test and linter."""
    lists = sorted(ROOT.glob("scripts/**/*packages.txt" if everything
                             else "scripts/lab/packages.txt"))
    wanted = wanted_packages(lists)
    if not shutil.which("dpkg-query"):
        say(f"this is not Debian; make sure that you have the likes of: {' '.join(wanted)}")
        return
    known = run("dpkg-query", "-W", "-f", "${db:Status-Status} ${Package}\n").splitlines()
    missing = [name for name in wanted if f"installed {name}" not in known]
    if not missing:
        return
    say(f"installing {' '.join(missing)}")
    if os.geteuid() and not shutil.which("sudo"):
        raise LabError(f"sudo is missing; as root, run: apt-get install {' '.join(missing)}")
    apt = ["sudo"] if os.geteuid() else []
    apt += ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=600"]
    # An unrelated source may be unreachable; the installation shows whether that matters.
    subprocess.run([*apt, "update"])
    if subprocess.run([*apt, "install", "-y", "--no-install-recommends", *missing]).returncode:
        raise LabError("apt-get could not install the packages named above")


def mirror() -> str:
    """Return the Debian mirror that this system already uses."""
    targets = run("apt-get", "indextargets", "--no-release-info", "--format",
                  "$(RELEASE) $(REPO_URI)")
    for line in targets.splitlines():
        suite, _, uri = line.partition(" ")
        if suite in ("bookworm", "trixie", "stable", "oldstable", "testing", "sid") \
                and uri.rstrip("/").endswith(("/debian", "/debian.list")):
            return uri
    raise LabError("apt's sources name no Debian mirror; set SMBDIRECT_MIRROR to one")


def fetch_source(*arguments: str | Path) -> str:
    uri = (os.environ.get("SMBDIRECT_MIRROR") or mirror()).rstrip("/")
    archives = "\n".join(f"{uri}{suffix} {suite}" for suffix, suite in KERNEL_ARCHIVES)
    state = CACHE / "apt-sources"
    with locked(state):
        return run("env", f"ARCHIVES={archives}", ROOT / "scripts/package/fetch-source", state,
                   *arguments)


def kernel_sources() -> dict[str, str]:
    """Map each version of Linux on offer, the oldest first, to its latest source package."""
    def numbers(found: tuple[str, str]) -> list[int]:
        return list(map(int, re.findall(r"\d+", found[0])))

    offers = re.findall(r"^(linux=(\d+\.\d+\.\d+)-\S+)$", fetch_source("--list", "linux"), re.M)
    return {version: package for package, version in sorted(offers, key=numbers)}


def unpack(package: str, suite: str | None, into: Path, needs: bool = False,
           architecture: str = "") -> None:
    """Extract packages from a suite, or from the system's sources, without installing them.

    With `needs`, also all that they depend on: unless it is installed, or they are of a suite.
    """
    apt = CACHE / "apt"
    names = package.split()
    with locked(apt):
        for folder in ("lists/partial", "cache/archives/partial"):
            (apt / folder).mkdir(parents=True, exist_ok=True)
        options = [f"-oDir::State::Lists={apt}/lists", f"-oDir::Cache={apt}/cache"]
        if suite:
            (apt / "sources.list").write_text(
                f"deb {os.environ.get('SMBDIRECT_MIRROR') or mirror()} {suite} main\n")
            options += [f"-oDir::Etc::SourceList={apt}/sources.list",
                        "-oDir::Etc::SourceParts=/nonexistent", "-oDir::State::status=/dev/null"]
        if architecture:
            options += [f"-oAPT::Architecture={architecture}",
                        f"-oAPT::Architectures={architecture}"]
        run("apt-get", *options, "update", check=bool(suite))
        if needs:
            plan = run("apt-get", *options, "--simulate", "--no-install-recommends", "install",
                       *names)
            names = sorted({*names, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)})
        into.mkdir(parents=True)
        run("apt-get", *options, "download", *names, cwd=into)
    for archive in into.glob("*.deb"):
        run("dpkg-deb", "-x", archive, into)
        archive.unlink()
