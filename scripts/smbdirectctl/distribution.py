# SPDX-License-Identifier: GPL-2.0
"""What a remedy must say on this distribution. The package's scripts have remedies.sh."""

import re

from .host import Host

PACKAGE = "smbdirect-dkms"
# How to make and install the package, in the source.
INSTALLS = {
    "debian": ("make deb", f"apt install ./build/{PACKAGE}_*.deb"),
    "fedora": ("make rpm", f"dnf install ./build/{PACKAGE}-*.rpm"),
    "arch": ("make pkgbuild; cd build/arch; makepkg", f"pacman -U {PACKAGE}-*.pkg.tar*"),
}


def ancestry(host: Host) -> list[str]:
    """Name the distribution, and those that it derives from."""
    text = host.read("/etc/os-release") or host.read("/usr/lib/os-release")
    ids = " ".join(re.findall(r"^ID(?:_LIKE)?=(.*)", text, re.MULTILINE))
    return re.findall(r"\w+", ids.replace("rhel", "fedora"))


def install(host: Host) -> tuple[str, list[str]]:
    """Return the advice and the commands that give this host our modules."""
    if host.exists(f"/var/lib/dpkg/info/{PACKAGE}.list"):
        return ("Build the package's modules. If the build fails, it says what is missing.",
                [f"dpkg-reconfigure {PACKAGE}"])
    if host.exists(f"/usr/lib/{PACKAGE}/step"):
        return ("Have DKMS build the modules. If the build fails, it says what is missing.",
                [f"{PACKAGE} update"])
    for name in ancestry(host):
        if name in INSTALLS:
            build, command = INSTALLS[name]
            return ("Install the package, which builds the modules. To make the package, run "
                    f"`{build}` in the source tree.", [command])
    return "Build and install the modules from the source tree.", ["make dkms-install"]


def rebuild_library(host: Host) -> str:
    """Return the command that compiles the preload library again."""
    if host.exists(f"/var/lib/dpkg/info/{PACKAGE}.list"):
        return f"dpkg-reconfigure {PACKAGE}"
    return f"{PACKAGE} configure" if host.exists(f"/usr/sbin/{PACKAGE}") else "make install"


def dkms_key(host: Host) -> str:
    """Return the certificate that DKMS signs with."""
    folder = "/etc/dkms/framework.conf.d"
    files = ["/etc/dkms/framework.conf",
             *(f"{folder}/{name}" for name in host.names(folder) if name.endswith(".conf"))]
    named = re.findall(r"""^\s*mok_certificate=["']?([^"'\s]+)""",
                       "\n".join(map(host.read, files)), re.MULTILINE)
    if named:
        return str(named[-1])
    ubuntu = "ubuntu" in ancestry(host)
    return "/var/lib/shim-signed/mok/MOK.der" if ubuntu else "/var/lib/dkms/mok.pub"


def samba_unit(host: Host) -> str:
    """Debian and its relatives call it smbd, and the others smb. Debian has smb as an alias."""
    units = {name for folder in ("/etc", "/lib", "/usr/lib")
             for name in host.names(f"{folder}/systemd/system")}
    return "smb" if "smb.service" in units and "smbd.service" not in units else "smbd"
