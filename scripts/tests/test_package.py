# SPDX-License-Identifier: GPL-2.0
"""The package and its scripts, as far as they go without root. See also package_scenario.py."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest

import lab
from lab import host

SCRIPTS = lab.ROOT / "scripts/package"
CONFIG = {"INFINIBAND": "m", "INFINIBAND_ADDR_TRANS": "y", "CIFS": "m", "SMB_SERVER": "m"}
SIW = "drivers/infiniband/sw/siw/siw_cm.c"
RXE = "drivers/infiniband/sw/rxe/rxe.c"

pytestmark = pytest.mark.xdist_group("package")


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def headers(folder, version="6.12.122", suffix="", **config):
    numbers = zip(("MAJOR", "PATCHLEVEL", "SUBLEVEL"), version.split("."))
    return write(folder / "headers", {
        "include/linux/uio.h": "extract_iter_to_sg",
        "include/linux/other.h" if version == "5.10.1" else "include/linux/cleanup.h": "",
        "include/config/auto.conf": "".join(
            f"CONFIG_{name}={value}\n" for name, value in (CONFIG | config).items() if value),
        "include/generated/utsrelease.h": f'#define UTS_RELEASE "{version}{suffix}"\n',
        "include/generated/uapi/linux/version.h": "".join(
            f"#define LINUX_VERSION_{name} {number}\n" for name, number in numbers)})


def tree(folder, version):
    others = ("fs/smb/client/cifsfs.c", "fs/nls/nls_ucs2_utils.h", "scripts/asn1_compiler.c",
              "include/linux/asn1.h", "mm/Makefile", SIW, RXE)
    makefile = "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = {}\n".format(*version.split("."))
    return write(folder / "linux", {"Makefile": makefile} | dict.fromkeys(others, ""))


def tarball(folder, version, changes=(), without="/none"):
    with tarfile.open(folder / "linux.tar.xz", "w:xz") as archive:
        archive.add(write(tree(folder, version), dict(changes)), "linux",
                    filter=lambda member: None if member.name.endswith(without) else member)
    return folder / "linux.tar.xz"


def script(name, *arguments, **variables):
    return subprocess.run([SCRIPTS / name, *arguments], env=host.environment() | variables,
                          capture_output=True, text=True)


def find_source(folder, kernel, source, **variables):
    return script("find-source", kernel, folder / "store", KERNEL_SOURCE=str(source), **variables)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text()
            for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    host.run(SCRIPTS / "make-deb", folder)
    package, = folder.iterdir()
    return package


def test_deb_passes_lintian(deb):
    host.run("lintian", "--fail-on", "error,warning", deb)


def test_deb_has_the_module_s_version_and_a_tool_that_runs(deb, tmp_path):
    module = lab.build(lab.kernel("fast")).module("smbdirect")
    version = host.run("modinfo", "-F", "version", module).strip()
    assert deb.name == f"smbdirect-dkms_{version}_all.deb"
    host.run("dpkg-deb", "-x", deb, tmp_path)
    assert f'PACKAGE_VERSION="{version}"' in (
        tmp_path / f"usr/src/smbdirect-{version}/dkms.conf").read_text()
    assert (tmp_path / "usr/include/smbdirect/smbdirect.h").is_file()
    assert f"## {version}" in host.run("zcat", *tmp_path.glob("usr/share/doc/*/CHANGELOG.md.gz"))
    assert "doctor" in host.run(tmp_path / "usr/sbin/smbdirectctl", "--help")


def test_deb_has_the_api_page_whole_and_hooks_that_run_before_dkms(deb, tmp_path):
    host.run("dpkg-deb", "-x", deb, tmp_path)
    page = host.run("zcat", tmp_path / "usr/share/doc/smbdirect-dkms/api.rst.gz")
    for path in ("Documentation/examples/server.c", "include/smbdirect/smbdirect.h"):
        assert " ".join((lab.ROOT / path).read_text().split()[-200:]) in " ".join(page.split())
    for folder in (tmp_path / "etc/kernel").iterdir():
        shutil.copy("/bin/true", folder / "dkms")
        assert host.run("run-parts", "--test", folder).split()[1:] == [f"{folder}/dkms"]


@pytest.mark.parametrize("version, config, remedy", [
    ("5.10.1", {}, "not supported.*6.1.79 or later"),
    ("6.12.122", {"INFINIBAND": ""}, "lacks the RDMA core.*CONFIG_INFINIBAND"),
], ids=["too old", "no RDMA"])
def test_unsuitable_kernel_is_refused(tmp_path, version, config, remedy):
    done = script("check-kernel", headers(tmp_path, version, **config))
    assert done.returncode == 1 and re.search(remedy, done.stderr, re.DOTALL)


@pytest.mark.parametrize("version", ["5.14.0", "6.1.195", "6.14.11", "7.30.0"])
def test_no_kernel_is_refused_for_its_number(tmp_path, version):
    assert script("check-kernel", headers(tmp_path, version)).returncode == 0
    done = find_source(tmp_path, headers(tmp_path, version), tree(tmp_path, version))
    assert done.stdout == f"{tmp_path}/linux\n", done.stderr


def test_nothing_is_fetched_for_a_kernel_that_no_package_installed(tmp_path):
    done = script("find-source", "--fetch", headers(tmp_path), tmp_path / "store")
    assert done.returncode == 1 and "not from a package of Debian" in done.stderr
    assert not (tmp_path / "store").exists()


def test_an_untested_series_is_named_when_it_is_installed(tmp_path):
    for log, named in (("applied a\nuntested 7.30.0\n", True), ("applied a\n", False)):
        modules = write(tmp_path / "set", {"cifs.ko": "", "edits.log": log})
        done = script("install-set", headers(tmp_path), modules, DESTDIR=str(tmp_path / "root"))
        assert (done.returncode, "never been tested" in done.stdout) == (0, named)


def test_the_manual_lists_the_series_that_count_as_tested():
    page = (lab.ROOT / "Documentation/install.rst").read_text().partition("\nKernels\n")[2]
    listed = re.findall(r"^(\d+\.\d+)\S* .*? (?:Booted|Compiled)", page, re.MULTILINE)
    tried = host.run("sh", "-c", '. "$0"; echo $TRIED', SCRIPTS / "common.sh")
    assert set(listed) == set(tried.split())


@pytest.mark.parametrize("source, remedy", [
    (lambda folder: tree(folder, "6.12.123"), "is the source of Linux 6.12.123.*Put this"),
    (lambda folder: tarball(folder, "6.12.123"), "is the source of Linux 6.12.123.*Put this"),
    (lambda folder: folder / "absent", "is missing.*Put this kernel's source tree"),
    (lambda folder: folder, "not a Linux source tree.*Correct KERNEL_SOURCE"),
    (lambda folder: write(folder, {"bad": "text"}) / "bad", "cannot unpack.*is whole"),
], ids=["other tree", "other tarball", "none", "not a tree", "not a tarball"])
def test_wrong_source_is_refused_and_not_kept(tmp_path, source, remedy):
    done = find_source(tmp_path, headers(tmp_path), source(tmp_path))
    assert done.returncode == 1 and not done.stdout
    assert re.search(remedy, done.stderr, re.DOTALL)
    assert not list(tmp_path.glob("store/*"))


def test_source_is_kept_for_when_the_tarball_has_moved_on(tmp_path):
    kernel = headers(tmp_path)
    for version in ("6.12.122", "6.12.123"):
        done = find_source(tmp_path, kernel, tarball(tmp_path, version))
        assert done.stdout == f"{tmp_path}/store/6.12.122\n", done.stderr
    assert (tmp_path / "store/6.12.122/fs/smb/client/cifsfs.c").exists()
    assert not (tmp_path / "store/6.12.122/mm").exists()


@pytest.mark.parametrize("pack", [tree, tarball])
@pytest.mark.parametrize("name, taken", [
    ("linux", False), ("linux-6.12.0-55.9.1.el10_0", False), ("6.12.0-55.24.1.el10_01", False),
    ("linux-6.12.0-55.24.1.el10_0", True), (f"6.12.0-55.24.1.el10_0.{os.uname().machine}", True),
])
def test_a_source_counts_only_if_it_names_the_kernel(tmp_path, pack, name, taken):
    kernel = headers(tmp_path, "6.12.0", f"-55.24.1.el10_0.{os.uname().machine}")
    (tmp_path / name).mkdir()
    done = find_source(tmp_path, kernel, pack(tmp_path / name, "6.12.0"))
    assert (done.returncode == 0, "nothing shows" in done.stderr) == (taken, not taken)


def test_a_kept_source_does_not_serve_the_next_build_of_its_version(tmp_path):
    (tmp_path / "7.0.14-1").mkdir()
    source = tarball(tmp_path / "7.0.14-1", "7.0.14")
    assert find_source(tmp_path, headers(tmp_path, "7.0.14", "-1"), source).returncode == 0
    assert find_source(tmp_path, headers(tmp_path, "7.0.14", "-1"), "").returncode == 0
    for named in (source, ""):
        assert find_source(tmp_path, headers(tmp_path, "7.0.14", "-14"), named).returncode == 1


def test_a_source_that_1_1_0_kept_by_version_serves_once_it_is_renamed(tmp_path):
    old = write(tmp_path / "store/6.12.0", {"fs/smb/client/cifsfs.c": "kept"})
    kernel = headers(tmp_path, "6.12.0", "-55.el10")
    old.rename(re.search(r"rename it to (\S+)\.", find_source(tmp_path, kernel, "").stderr)[1])
    assert find_source(tmp_path, kernel, "").stdout == f"{old}-55.el10\n"


@pytest.mark.parametrize("system, release, remedy", [
    ("ID=debian", "6.1.0-9-amd64", "apt install linux-headers-6.1.0-9-amd64"),
    ("ID=debian", "6.8.12-4-pve", "apt install proxmox-headers-6.8.12-4-pve"),
    ('ID="rocky"\nID_LIKE="rhel centos fedora"', "5.14.0-5", "dnf install kernel-devel-5.14.0-5"),
    ("ID=arch", "7.3.1-arch1-1", "pacman -S linux-headers"),
    ("ID=gentoo", "7.3.1", "Install the headers"),
])
def test_a_remedy_fits_the_distribution(tmp_path, system, release, remedy):
    write(tmp_path, {"etc/os-release": system + "\n"})
    done = script("check-kernel", f"/lib/modules/{release}/build", DESTDIR=str(tmp_path))
    assert remedy in done.stderr


def test_a_tarball_that_is_patched_under_one_version_is_read_again(tmp_path):
    for text in ("old", "mended"):
        source = tarball(tmp_path, "6.12.122", {"fs/smb/client/cifsfs.c": text})
        assert find_source(tmp_path, headers(tmp_path), source).returncode == 0
        assert (tmp_path / "store/6.12.122/fs/smb/client/cifsfs.c").read_text() == text
    assert [path.name for path in (tmp_path / "store").iterdir()] == ["6.12.122"]


@pytest.mark.parametrize("without, status", [("/siw", 0), ("/rxe", 0), ("/asn1_compiler.c", 1)])
def test_only_the_drivers_may_be_missing_from_a_tarball(tmp_path, without, status):
    source = tarball(tmp_path, "6.12.122", without=without)
    assert find_source(tmp_path, headers(tmp_path), source).returncode == status


@pytest.mark.parametrize("source, topped_up", [
    (lambda folder: tarball(folder, "6.12.122"), True),
    (lambda folder: tarball(folder, "6.12.123"), False),
    (lambda folder: folder / "absent", False),
    (lambda folder: write(folder, {"bad": "text"}) / "bad", False),
], ids=["same tarball", "later tarball", "none", "not a tarball"])
def test_source_that_1_0_0_kept_stays_whole(tmp_path, source, topped_up):
    kept = write(tmp_path / "store/6.12.122", {
        "Makefile": "VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 122\n",
        "fs/smb/client/cifsfs.c": "patched here", "fs/nls/nls_ucs2_utils.h": "",
        "scripts/asn1_compiler.c": "", "include/linux/asn1.h": ""})
    before = contents(kept)
    path = source(tmp_path)
    (kept / "fs/smb/client/cifsfs.c").touch()
    for _ in range(2):
        done = find_source(tmp_path, headers(tmp_path), path)
        assert done.stdout == f"{kept}\n", done.stderr
        assert before.items() <= contents(kept).items()
        assert (kept / SIW).exists() == (kept / RXE).exists() == topped_up


def test_source_that_1_0_0_kept_does_not_hide_a_later_fix(tmp_path):
    old = write(tmp_path / "store/6.12.122", {"fs/smb/client/cifsfs.c": "old"})
    os.utime(old / "fs/smb/client/cifsfs.c", (0, 0))
    source = tarball(tmp_path, "6.12.122", {"fs/smb/client/cifsfs.c": "mended"})
    assert find_source(tmp_path, headers(tmp_path), source).returncode == 0
    assert (old / "fs/smb/client/cifsfs.c").read_text() == "mended"


@pytest.mark.parametrize("folder, exports, remedy", [
    ("kernel", None, None),
    ("updates", "rdma_listen", None),
    ("updates", None, "updates/rdma_cm.ko.xz is from another RDMA stack.*Set RDMA_DIR"),
    ("kernel", "rdma_listen", "uses its own RDMA stack.*leave RDMA_DIR unset"),
    ("updates", "rdma_listen rdma_next", "only one has rdma_next"),
], ids=["own", "vendor's", "RDMA_DIR unset", "stack absent", "another vendor's"])
def test_the_rdma_stack_must_match_even_without_symbol_versions(tmp_path, folder, exports, remedy):
    write(tmp_path / "lib/modules/6.12.122", {
        "modules.dep": f"kernel/ib_core.ko.xz:\n{folder}/rdma_cm.ko.xz: kernel/ib_core.ko.xz\n",
        "modules.symbols": "alias symbol:rdma_listen rdma_cm\nalias symbol:other nfs\n"})
    vendor = exports and write(tmp_path / "vendor", {
        "include/rdma/rdma_cm.h": "",
        "Module.symvers": "".join(f"0x00000000\t{name}\t/build/rdma_cm\tEXPORT_SYMBOL\t\n"
                                  for name in exports.split())})
    done = script("check-kernel", headers(tmp_path), DESTDIR=str(tmp_path),
                  RDMA_DIR=str(vendor or ""))
    assert done.returncode == bool(remedy), done.stderr
    assert re.search(remedy or "^$", done.stderr, re.DOTALL)


@pytest.mark.parametrize("start, newline", [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")],
                         ids=["clean", "CRLF", "BOM and CRLF"])
def test_settings_mean_the_same_from_any_editor(tmp_path, start, newline):
    text = re.sub(r"^#(?=\w+=)", "", (SCRIPTS / "settings").read_text(), flags=re.MULTILINE)
    text += '[ "$release" = 6.12 ] && RDMA_DIR=\n'
    (tmp_path / "settings").write_bytes((start + text.replace("\n", newline)).encode())
    done = subprocess.run(
        ["sh", "-euc", '. "$0"; release=7.3; read_settings "$1"; printenv KERNEL_SOURCE RDMA_DIR',
         SCRIPTS / "common.sh", tmp_path / "settings"], capture_output=True)
    assert (done.stdout.decode(), done.stderr) == (
        f"/usr/src/linux-7.3\n/usr/src/ofa_kernel/{os.uname().machine}/7.3\n", b"")


def test_install_replaces_a_whole_set_or_nothing(tmp_path):
    def install(*modules):
        return script("install-set", headers(tmp_path), *modules, DESTDIR=str(tmp_path / "root"))

    def installed():
        return contents(tmp_path / "root")

    folder = "lib/modules/6.12.122/updates/smbdirect"
    loader = {f"{folder}/load": (SCRIPTS / "load").read_text(), f"{folder}/built-for": "",
              "lib/modprobe.d/zz-smbdirect.conf": (SCRIPTS / "modprobe.conf").read_text()}
    assert install(write(tmp_path / "old", {"cifs.ko": "old", "ksmbd.ko": "old"})).returncode == 0
    before = installed()
    assert before == {f"{folder}/cifs.ko": "old", f"{folder}/ksmbd.ko": "old"} | loader

    new = write(tmp_path / "new", {"cifs.ko": "new"})
    (new / "ksmbd.ko").symlink_to("nowhere")
    done = install(new)
    assert done.returncode == 1 and "nothing was installed" in done.stderr
    assert installed() == before

    (new / "ksmbd.ko").unlink()
    assert install(new).returncode == 0
    assert installed() == {f"{folder}/cifs.ko": "new"} | loader
    assert install().returncode == 0
    assert installed() == {}
