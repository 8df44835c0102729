# SPDX-License-Identifier: GPL-2.0
"""Other kernels and distributions than the lab's, as far as they go without root."""

import hashlib
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import lab
import package_formats
from lab import host, kernels, oldest, samba, smb
from package_system import FAKE_MAKE
from test_package import SCRIPTS, headers, script, tree, write


def test_the_transport_and_the_socket_compile_for_linux_6_1():
    oldest.compile_transport()


@pytest.mark.parametrize("text, found", [
    ("int wanted(void);", True), ("/* One day,\n * wanted(). */", False), ("// wanted", False),
    ("/* a */ wanted /* b */", True),
])
def test_the_build_s_probes_do_not_see_comments(tmp_path, text, found):
    write(tmp_path, {"a.h": text})
    assert (script(lab.ROOT / "smbdirect/compat/probe", "wanted", tmp_path / "a.h").returncode
            == 0) == found


@pytest.mark.parametrize("file, function, config, modules, message", [
    ("fs/smb/client/connect.c", "cifs_abort_connection", {}, "ksmbd siw rdma_rxe",
     "left out cifs: the edit cifs-connection-lifetime does not fit"),
    ("fs/smb/server/transport_rdma.c", "free_transport", {}, "cifs siw rdma_rxe",
     "left out ksmbd: the edit ksmbd-rdma-settings does not fit"),
    ("drivers/infiniband/sw/siw/siw_qp.c", "siw_activate_tx", {"CIFS": "y"}, "ksmbd siw rdma_rxe",
     "misfit siw-empty-read"),
], ids=["cifs", "ksmbd", "optional, and cifs built in"])
def test_each_module_stands_alone(tmp_path, file, function, config, modules, message):
    source = tmp_path / "linux"
    for part in ("fs/smb", "fs/nls", "fs/netfs", "drivers/infiniband/sw"):
        shutil.copytree(kernels.source(kernels.CURRENT) / part, source / part)
    (source / file).write_text((source / file).read_text().replace(function, "reworded"))
    done = script("build-consumers", "--list",
                  headers(tmp_path, RDMA_SIW="m", RDMA_RXE="m", **config), source)
    assert set(modules.split()) == set(done.stdout.split()) - {"netfs"} and message in done.stderr


@pytest.mark.parametrize("own, remedy", [("", "use Linux 6.8"), ("y", "It has mount -o rdma")],
                         ids=["Debian 12", "RHEL 9"])
def test_an_old_cifs_may_have_rdma_of_its_own(tmp_path, own, remedy):
    kernel = write(headers(tmp_path, CIFS_SMB_DIRECT=own), {"include/linux/uio.h": ""})
    done = script("build-consumers", "--list", kernel, "", SOURCE_PROBLEM="it is missing")
    assert re.search(f"to add cifs: .*{remedy}", done.stderr)


@pytest.mark.parametrize("own, fault, modules, message", [
    ("", "no source", "smbdirect", "keeps its own cifs, ksmbd: its source is missing"),
    ("", "no fs/nls", "smbdirect cifs ksmbd", "for: Samba, ksmbd, mount -o rdma"),
    ("", "error", "smbdirect ksmbd", "keeps its own cifs: it does not build"),
    ("m", "", "smbdirect cifs ksmbd", "for: Samba, ksmbd, mount -o rdma"),
    ("m", "no source", "smbdirect_standalone", "its source is missing"),
    ("m", "error", "smbdirect_standalone", "ksmbd: the kernel's own smbdirect stays.*"
                                           "cifs: it does not build"),
    ("y", "", "smbdirect_standalone", "stays, because it is built in"),
])
def test_the_modules_that_a_kernel_gets(tmp_path, own, fault, modules, message):
    """The compiler is a stand-in. "own" is the kernel's CONFIG_SMBDIRECT."""
    source = tree(tmp_path, "7.3.8")
    for part in ("fs/smb", "fs/netfs"):
        shutil.copytree(kernels.source(kernels.CURRENT) / part, source / part, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("*.asn1"))
    write(source, {"fs/smb/client/trace.c": f"#{fault} on purpose"})
    if fault == "no fs/nls":
        # What is kept of Linux 6.1's source has none.
        shutil.rmtree(source / "fs/nls")
    make = write(tmp_path, {"bin/make": FAKE_MAKE.replace("/builds", "/dev/null")}) / "bin/make"
    make.chmod(0o755)
    kernel = headers(tmp_path, "7.3.8", SMBDIRECT=own, CIFS_SMB_DIRECT=own and "y",
                     SMB_SERVER_SMBDIRECT=own and "y")
    done = script("build-set", kernel, tmp_path / "store", tmp_path / "out",
                  KERNEL_SOURCE="" if fault == "no source" else str(source),
                  PATH=f"{make.parent}:{host.environment()['PATH']}")
    assert done.returncode == 0 and re.search(message, done.stdout, re.DOTALL), done
    assert {path.stem for path in tmp_path.glob("out/modules/*.ko")} == {
        "smbdirect_socket", "smbdirect_perf", *modules.split()}


def test_samba_has_rdma_beside_the_kernel_s_own_module_and_protocol():
    """No kernel has a protocol 257 yet, so the probe's answer is given by hand."""
    kernel = lab.kernel("fast")
    ours = lab.build(kernel, variant="standalone", stock=True, variables={
        "SMBDIRECT_STANDALONE": "y", "KCFLAGS": "-DSMBDIRECT_HAVE_PROTOCOL_257"})
    with lab.Guest(replace(ours, modules=ours.modules | lab.mainline(kernel).modules)) as guest:
        guest.load("ksmbd")
        samba.Server(guest)
        with smb.mounted(guest, guest.address) as path:
            guest.run(f"echo arrived >{path}/file")
            assert smb.total(guest, "recv_bytes")
        assert guest.out(f"cat {smb.SHARE}/file") == "arrived"
        assert guest.out("ls /sys/module/smbdirect/holders").split() == ["cifs", "ksmbd"]
        assert guest.out("cat /sys/module/smbdirect_socket/parameters/protocol") == "259"


@pytest.mark.parametrize("family", package_formats.BUILDERS)
def test_the_package_has_the_tools_and_the_changelog(tmp_path, family):
    package = package_formats.BUILDERS[family](lab.ROOT, tmp_path)
    root = tmp_path / "root"
    root.mkdir()
    host.run("bsdtar", "-C", root, "-xf", package)
    # On Arch, these are links that no package may own.
    assert not (root / "lib").exists() and (root / "usr/sbin").exists() == (family == "rhel")
    tools = root / ("usr/sbin" if family == "rhel" else "usr/bin")
    assert "doctor" in host.run(tools / "smbdirectctl", "--help")
    assert "usage: smbdirect-dkms" in host.run(tools / "smbdirect-dkms", check=False)
    assert "dpkg" not in (root / "etc/default/smbdirect-dkms").read_text()
    assert (root / "usr/share/doc/smbdirect-dkms/CHANGELOG.md").is_file()
    if family == "rhel":
        host.run("rpmlint", "--rpmlintrc", SCRIPTS / "rpm/rpmlintrc", package)


def test_fetch_takes_the_exact_source_from_an_archive_like_ubuntu_s(tmp_path):
    archive, system = tmp_path / "archive", tmp_path / "system"
    entries = ""
    for version in ("6.8.0-59.61", "6.8.0-60.63"):
        source = write(tree(tmp_path / version, "6.8.12"), {
            "fs/smb/client/cifsfs.c": version, "debian/source/format": "1.0\n",
            "debian/control": "Source: linux\nMaintainer: none <a@example.org>\n\n"
                              "Package: linux\nArchitecture: all\n",
            "debian/changelog": f"linux ({version}) noble; urgency=low\n\n  * None.\n\n"
                                " -- none <a@example.org>  Thu, 01 Jan 2026 00:00:00 +0000\n"})
        archive.mkdir(exist_ok=True)
        host.run("dpkg-source", "-b", source, cwd=archive)
        entries += f"Package: linux\nVersion: {version}\nDirectory: .\nChecksums-Sha256:\n"
        entries += "".join(f" {checksum(path)} {path.name}\n"
                           for path in archive.glob(f"linux_{version}.*")) + "\n"
    suite = write(archive / "dists/noble", {"main/source/Sources": entries,
                                            "main/binary-amd64/Packages": "Package: a\n"})
    write(suite, {"Release": "Origin: Ubuntu\nSuite: noble\nComponents: main\n"
                  "Architectures: amd64\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n" + "".join(
                      f" {checksum(path)} {path.relative_to(suite)}\n"
                      for path in suite.glob("main/*/*"))})
    keys = system / "usr/share/keyrings/ubuntu-archive-keyring.gpg"
    write(system, {
        "etc/os-release": "ID=ubuntu\nID_LIKE=debian\n", "usr/share/keyrings/none": "",
        "etc/apt/sources.list": f"deb [signed-by={keys}] file:{archive} noble main\n",
        "var/lib/apt/lists/partial/none": "", "var/cache/apt/none": "",
        "apt.conf": f'Dir "{system}"; APT::Sandbox::User "root";\n',
        "bin/dpkg-query": '#!/bin/sh\ncase $* in\n-S*auto.conf) echo "headers: file" ;;\n'
                          '-S*) exit 1 ;;\n*source:*) echo linux=6.8.0-59.61 ;;\n'
                          '*) echo 6.8.0-59.61 ;;\nesac\n'})
    (system / "bin/dpkg-query").chmod(0o755)
    gpg = ["gpg", "--homedir", tmp_path, "--batch", "--passphrase", ""]
    host.run(*gpg, "--quick-generate-key", "mock", "ed25519", "sign")
    host.run(*gpg, "--output", keys, "--export")
    host.run(*gpg, "--output", suite / "InRelease", "--clearsign", suite / "Release")
    host.run("gpgconf", "--homedir", tmp_path, "--kill", "all")
    variables = {"APT_CONFIG": str(system / "apt.conf"), "DESTDIR": str(system),
                 "PATH": f"{system}/bin:{host.environment()['PATH']}"}
    host.run("env", f"APT_CONFIG={system}/apt.conf", "apt-get", "update")

    kernel = headers(tmp_path, "6.8.12", "-59-generic")
    done = script("find-source", kernel, tmp_path / "store", KERNEL_SOURCE=str(source), **variables)
    assert "is the source of Linux 6.8.0-60.63" in done.stderr and "fetch-source" in done.stderr
    done = script("find-source", "--fetch", kernel, tmp_path / "store", **variables)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip(), "fs/smb/client/cifsfs.c").read_text() == "6.8.0-59.61"


def checksum(path):
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.stat().st_size}"
