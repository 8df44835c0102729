# SPDX-License-Identifier: GPL-2.0
"""Building the packages of other distributions, with Debian's builds of their tools."""

import os
import shutil
import tempfile
from pathlib import Path

from lab import host

KERNEL_FILE = "usr/lib/modules/0.0/build/Makefile"
KERNEL_SPEC = f"""Name: kernel
Version: 1
Release: 1
Summary: None
License: none
BuildArch: noarch
%description
%install
install -D /dev/null %{{buildroot}}/{KERNEL_FILE}
%files
/{KERNEL_FILE}
"""
KERNEL_PKGBUILD = f"""pkgname=kernel pkgver=1 pkgrel=1 arch=(any)
package() {{ install -D /dev/null "$pkgdir/{KERNEL_FILE}"; }}
"""


def makepkg(folder):
    """It refuses to run as root."""
    with tempfile.TemporaryDirectory() as work:
        shutil.copytree(folder, work, dirs_exist_ok=True)
        user = []
        if not os.geteuid():
            host.run("chown", "-R", "nobody", work)
            user = ["runuser", "-u", "nobody", "--"]
        host.run(*user, "env", "PKGEXT=.pkg.tar", "PATH=/usr/bin:/bin", "makepkg", "--nodeps",
                 cwd=Path(work))
        return Path(shutil.copy(*Path(work).glob("*.pkg.tar"), folder))


def rpm(checkout, folder):
    host.run(checkout / "scripts/package/make-rpm", folder / "rpm")
    return next(folder.glob("rpm/*.rpm"))


def arch(checkout, folder):
    host.run(checkout / "scripts/package/make-pkgbuild", folder / "arch")
    return makepkg(folder / "arch")


def new_kernel(family, folder):
    """Return a package with a file where that distribution's kernel headers have one."""
    folder = folder / "kernel"
    folder.mkdir()
    if family == "arch":
        (folder / "PKGBUILD").write_text(KERNEL_PKGBUILD)
        return makepkg(folder)
    (folder / "kernel.spec").write_text(KERNEL_SPEC)
    host.run("rpmbuild", "-bb", "--define", f"_topdir {folder}", folder / "kernel.spec")
    return next(folder.glob("RPMS/*/*.rpm"))


BUILDERS = {"rhel": rpm, "arch": arch}
