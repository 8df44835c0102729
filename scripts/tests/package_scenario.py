# SPDX-License-Identifier: GPL-2.0
"""The package's life on Debian's own kernels: make test-package.

Each test has a copy of a Debian system. Packages are installed in a chroot, and modules are
loaded only when QEMU boots that system. The package comes from a clone of the last commit.
Only the tests that boot compile cifs and ksmbd; for the others, make writes stubs.
"""

import ctypes
import itertools
import json
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import lab
import package_boot
import package_formats
import package_readme
from lab import debian, host, smb
from package_faults import Faults
from package_system import PATH, SCRIPTS, System

SETTINGS = "etc/default/smbdirect-dkms"
CLONE_NEWNS = 0x20000
RELEASES = {"1.0.0": "346bd59", "1.1.0": "6b07e0f"}
UPDATE = "/usr/lib/smbdirect-dkms/step update"
KEPT_OWN = "gets none of our modules"
BOTH = ("cifs", "ksmbd")
USER_MODULE = """#include <linux/module.h>
#include <smbdirect/smbdirect.h>
void *used = smbdirect_conn_connect;
MODULE_LICENSE("GPL");
"""
USER_DKMS = """PACKAGE_NAME=user
PACKAGE_VERSION=1
AUTOINSTALL=yes
BUILT_MODULE_NAME=user
DEST_MODULE_LOCATION=/updates
MAKE="make -C $kernel_source_dir M=$dkms_tree/user/1/build KCFLAGS='-idirafter /usr/include' \\
KBUILD_EXTRA_SYMBOLS=/lib/modules/$kernelver/updates/smbdirect/Module.symvers"
"""
SIW_EDIT = """Give siw an edit, whatever its faults
== fault
@@ drivers/infiniband/sw/siw/siw_main.c
 MODULE_ALIAS_RDMA_LINK("siw");
+/* edited */
"""
both_suites = pytest.mark.parametrize("system", ["bookworm", "trixie"], indirect=True)
# DKMS moves the kernel's modules from release 3.2 on, and this kernel has no symbol versions.
trixie = pytest.mark.parametrize("system", ["trixie"], indirect=True)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    host.run("git", "clone", f"file://{lab.ROOT}", folder)
    host.run("make", "deb", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def released(request, clone, tmp_path_factory):
    version = getattr(request, "param", "1.0.0")
    folder = tmp_path_factory.mktemp("released")
    host.run("git", "worktree", "add", "--detach", folder, RELEASES[version], cwd=clone)
    host.run("make", "deb", cwd=folder)
    return folder / f"build/smbdirect-dkms_{version}_all.deb"


@pytest.fixture(scope="module")
def private_mounts():
    """Let no mount outlive this process."""
    if os.geteuid():
        pytest.fail("debootstrap and chroot need root: sudo make test-package", pytrace=False)
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    host.run("mount", "--make-rprivate", "/")


@pytest.fixture
def system(request, private_mounts, clone, tmp_path):
    suite = getattr(request, "param", "bookworm")
    base = lab.CACHE / "package" / suite.replace(" ", "-")
    suite, *bare = suite.split()
    stamp = base.with_suffix(".made")
    recipe = host.digest((SCRIPTS / "make-root").read_bytes())
    with host.locked(base):
        if not host.holds(stamp, recipe):
            shutil.rmtree(base, ignore_errors=True)
            host.run("unshare", "--mount", SCRIPTS / "make-root", suite, base,
                     os.environ.get("SMBDIRECT_MIRROR") or debian.mirror(), *bare)
            stamp.write_text(recipe)
    host.run("mount", "-t", "tmpfs", "tmpfs", tmp_path)
    for name in ("changes", "work", "root"):
        (tmp_path / name).mkdir()
    host.run("mount", "-t", "overlay", "overlay", tmp_path / "root", "-o",
             f"lowerdir={base},upperdir={tmp_path}/changes,workdir={tmp_path}/work")
    deb, = clone.glob("build/*.deb")
    shutil.copy(deb, tmp_path / "root/smbdirect.deb")
    system = System(tmp_path / "root")
    if not bare:
        system.fake_builds()
    yield system
    host.run("umount", "--recursive", tmp_path)


def install_released(system, released):
    shutil.copy(released, system.root)
    return system.install(f"/{released.name}")


def assert_refused(system, command, *words):
    output = system.run(command)
    for word in (*words, KEPT_OWN, "dpkg-reconfigure smbdirect-dkms"):
        assert word in output
    system.assert_stock(system.kernel)


@both_suites
def test_upgrade_and_boot_with_signatures_enforced(system, released):
    """The build has only the source that 1.0.0 kept."""
    install_released(system, released)
    assert system.run(f"modinfo -k {system.kernel} -F smbdirect cifs") == "1.0.0"
    system.run("rm /usr/src/linux-source-*.tar.xz")
    system.fake_builds(False)
    system.write("sys/module/module/parameters/sig_enforce", "Y\n")
    assert "mokutil --import /var/lib/dkms/mok.pub" in system.install()
    system.assert_ours(system.kernel)
    assert "1.0.0" not in system.run(f"dkms status; modinfo -k {system.kernel} -F smbdirect cifs")

    doctor = system.assert_own_serve_tcp("module.sig_enforce=1")
    assert "mokutil --import /var/lib/dkms/mok.pub" in doctor and "rmmod" not in doctor
    system.assert_rdma_works("module.sig_enforce=1", key="var/lib/dkms/mok.pub")

    system.write("tmp/user/Kbuild", "obj-m := user.o\n")
    system.write("tmp/user/user.c", USER_MODULE)
    system.run(f"make -C /lib/modules/{system.kernel}/build M=/tmp/user "
               "KCFLAGS='-idirafter /usr/include' KBUILD_EXTRA_SYMBOLS="
               f"/var/lib/dkms/smbdirect/kernel-{system.kernel}-x86_64/Module.symvers")
    assert system.run("modinfo -F depends /tmp/user/user.ko") == "smbdirect"

    system.run("dpkg --purge smbdirect-dkms")
    system.assert_stock(system.kernel)
    assert not system.run("find /etc /usr /var/lib -name '*smbdirect*' ! -path '*/linux-*'")


@pytest.mark.parametrize("system, without", [
    ("bookworm bare", ["Debian 12 server"]), ("trixie bare", ["# a Debian 12"]),
], indirect=["system"], ids=["bookworm", "trixie"])
def test_the_readme_leads_to_a_mount(system, without, clone):
    """One guest is both hosts. Only the repository's address and the passwords are filled in."""
    before, after = package_readme.commands((clone / "README.md").read_text(), "ksmbd", *without)
    shutil.copytree(clone / ".git", system.root / "srv/smbdirect.git")
    for path, text in package_readme.files(before, after).items():
        system.write(path, text)
    system.run(package_readme.TYPE_BEFORE, online=True)
    system.kernel, = system.kernels()
    system.assert_ours(system.kernel)
    facts = system.boot("systemd.unit=test.target", init="/lib/systemd/systemd")
    print(facts["typed"])
    assert facts["status"] == "0"
    assert facts["data"] == facts["served"] == facts["returned"]
    assert re.search(r"client +connected +192.0.2.1:445 +rxe0", facts["typed"])


def write_server_steps(system, clone, server, *without):
    """Return the README's apt commands, for the chroot: the guest cannot reach the archive."""
    before, after = package_readme.commands((clone / "README.md").read_text(), server, *without,
                                            "Debian 12 client", "cifs", "smbdirectctl status")
    for path, text in package_readme.files(before, after, package_readme.SERVE).items():
        system.write(path, text)
    return "\n".join([*re.findall(r"sudo (apt [^&#\n]*)", after), ":>/installed"])


def serve_a_client(system, transforms=False):
    """Boot the system as a server, mount it from a guest of the lab, and return its facts."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    modules = lab.build(lab.kernel("fast"))
    with ours, theirs, ThreadPoolExecutor() as pool, lab.Guest(modules, number=2, mtu=1500,
                                                               cable=ours) as client:
        server = pool.submit(system.boot, "systemd.unit=test.target net.ifnames=0",
                             init="/lib/systemd/systemd", cable=theirs)
        status = system.root / "results/status"
        status.unlink(missing_ok=True)
        lab.wait_for(lambda: server.done() or status.exists(), "the server's commands", 1500)
        client.load("cifs")
        client.run(f"head -c 3000001 /dev/urandom >/tmp/data; mkdir -p {smb.MOUNT}")
        for way in ("cache=none", "sign", "seal"):
            mount = (f"mount.cifs //192.0.2.1/share {smb.MOUNT} "
                     f"-o rdma,hard,user=alice,pass=test-only,{way}")
            lab.wait_for(lambda: server.done() or not client.run(mount, check=False).returncode,
                         "a mount", 300)
            assert not server.done(), server.result()["typed"]
            client.run(f"cp /tmp/data {smb.MOUNT}/{way}; sync; echo 1 >/proc/sys/vm/drop_caches; "
                       f"cmp /tmp/data {smb.MOUNT}/{way}", timeout=600)
            for counter in (("readable_bytes", "writable_bytes")
                            if way == "cache=none" or transforms else ("sent_bytes", "recv_bytes")):
                assert smb.total(client, counter) > 2_900_000
            client.run(f"[ {way} != seal ] || touch {smb.MOUNT}/done; umount {smb.MOUNT}")
        facts = server.result()
    assert facts["status"] == facts["doctor.status"] == "0", facts["typed"]
    assert re.search(r"ok +listeners +(smbd|ksmbd)", facts["doctor"])
    assert "smbdirect" not in facts["modules"]
    return facts


@pytest.mark.parametrize("system", ["bookworm bare"], indirect=True)
def test_the_readme_serves_from_debian_12_s_default_kernel(system, clone):
    shutil.copytree(clone / ".git", system.root / "srv/smbdirect.git")
    for server, without in (("samba", BOTH), ("ksmbd", ["cifs"])):
        apt = write_server_steps(system, clone, server)
        if server == "samba":
            output = system.run(package_readme.TYPE_BEFORE, online=True)
            system.kernel, = system.kernels()
            assert system.kernel.startswith("6.1.0-") and "SMB Direct for: Samba." in output
            system.prune()
        system.run(apt, online=True)
        system.assert_ours(system.kernel, without)
        serve_a_client(system)


@both_suites
def test_systemd_waits_for_a_device_that_comes_late(system):
    system.fake_builds(False)
    system.install()
    for path, text in package_boot.FILES.items():
        system.write(path, text)
    system.run(package_boot.PREPARE)
    facts = system.boot("systemd.unit=test.target", init="/lib/systemd/systemd")
    print(facts["journal"][-6000:])
    assert (facts["mount.before"], facts["file"]) == ("inactive", "arrived")
    assert 'smbdirect_connections{role="server"} 1' in facts["metrics"]
    assert facts["timer"] == "disabled"
    assert facts["smbd"] == ("/usr/lib/smbdirect/libsmbdirect-preload.so --foreground "
                             "--no-process-group -d1")


@both_suites
def test_a_fault_at_each_step_of_installing(system):
    """test_package_load.py loads modules in each state that install-set can be left in."""
    system.install()
    faults = Faults(system.root / "faults")
    uninstall = f"dkms uninstall {system.module()} -k {system.kernel}"
    system.run(f"{uninstall}; cp -a /var/lib/dkms /tmp")
    for step in itertools.count(1):
        faults.arm(step, "fail")
        output = system.run("rm -r /var/lib/dkms; cp -a /tmp/dkms /var/lib; "
                            f"PATH=/faults:$PATH {UPDATE} || true")
        assert ("Installed for" in output) != (KEPT_OWN in output)
        if "Installed for" in output:
            system.assert_ours(system.kernel)
            if len(faults.calls()) < step:
                break
            # Only tidying up may fail unheeded.
            assert faults.calls()[step - 1].startswith("rm -rf ")
            system.run(uninstall)
        system.assert_stock(system.kernel)
    assert {"dkms", "depmod", "mv"} <= {call.split()[0] for call in faults.calls()}


@trixie
def test_a_copy_by_dkms_that_fails(system, released):
    system.write("usr/lib/ccache/cp", '#!/bin/sh\ncase $* in *updates/dkms/ksmbd*) exit 1; esac\n'
                 'exec /bin/cp "$@"\n')
    system.run("chmod +x /usr/lib/ccache/cp")
    install_released(system, released)
    assert not system.run(f"find /lib/modules/{system.kernel}/ -name 'cifs.ko*'")
    # The upgrade brings back what 1.0.0 lost, and meets the same fault.
    assert_refused(system, "dpkg -i /smbdirect.deb", "Copying")
    system.run(f"rm /usr/lib/ccache/cp; {UPDATE}")
    system.assert_ours(system.kernel)


@both_suites
def test_what_dkms_overlooks_or_is_told_by_hand(system):
    system.install()
    built = f"{system.module()} -k {system.kernel}"
    for before in (f"dkms unbuild {built}", ":"):
        assert "dkms install cannot" in system.run(f"{before}; ! dkms install {built}")
    system.assert_stock(system.kernel)
    system.run(f"dkms install --force {built}; {UPDATE}")
    system.assert_ours(system.kernel)
    assert not list(system.root.glob(f"lib/modules/{system.kernel}/updates/dkms/*"))

    assert_refused(system, f"dkms uninstall {built}; truncate -s 99 "
                   f"/var/lib/dkms/{system.module()}/*/*/module/ksmbd.ko*; ! {UPDATE}",
                   "could not save ksmbd")

    system.write("etc/dkms/framework.conf.d/sign.conf", "sign_file=/sign\n")
    system.write("sign", '#!/bin/sh\ncase $4 in *cifs*) exit 1; esac\n'
                 f'exec /lib/modules/{system.kernel}/build/scripts/sign-file "$@"\n')
    assert_refused(system, f"chmod +x /sign; ! {UPDATE}", "not all signed")


def test_kernels_come_and_go(system):
    system.shrink_source()
    system.run("apt-get install -y /smbdirect.deb")
    system.assert_ours(system.kernel)

    # apt has moved on to other source by the time that a second kernel of this version comes.
    system.run("rm /usr/src/linux-source-6.12.tar.xz")
    second, _ = system.add_kernel("linux-headers-6.12-cloud-amd64")
    system.assert_ours(second)
    system.run(f"apt-get purge -y linux-image-{second} linux-headers-{second}")
    assert second not in system.run("dkms status")
    assert not list(system.root.glob(f"lib/modules/{second}/updates/*/*"))

    old, output = system.add_kernel("linux-image-cloud-amd64 linux-headers-cloud-amd64")
    assert f"{old} has SMB Direct for: Samba." in output
    assert f"Run: smbdirect-dkms fetch {old}" in output
    system.assert_ours(old, BOTH)
    system.assert_ours(system.kernel)


def test_a_module_that_needs_ours_builds_for_a_new_kernel(system):
    system.write("real-core", "")
    system.install()
    for name, text in (("Kbuild", "obj-m := user.o\n"), ("user.c", USER_MODULE),
                       ("dkms.conf", USER_DKMS)):
        system.write(f"usr/src/user-1/{name}", text)
    system.run("dkms add user/1")
    second, _ = system.add_kernel("linux-headers-6.12-cloud-amd64")
    assert system.run(f"modinfo -k {second} -F depends user") == "smbdirect"


def test_an_update_that_breaks_cifs_is_named_before_the_reboot_and_spares_the_servers(system,
                                                                                      clone):
    """The cloud kernel plays the one that runs, since it cannot be booted here."""
    def warnings():
        system.write("tmp/osrelease", "6.12.0\n")
        report = system.run("mount --bind /tmp/osrelease /proc/sys/kernel/osrelease; "
                            "smbdirectctl doctor --json || true")
        return [one["summary"] for one in json.loads(report)["findings"]
                if one["check"] == "kernels"]

    new = system.kernel
    running, _ = system.add_kernel("linux-headers-6.12-cloud-amd64")
    system.run(f"mv /lib/modules/{new}/build /headers")
    system.install()
    system.assert_ours(running)
    # Both have one version, so the one that runs takes an earlier name.
    system.run(f"ln -s {running} /lib/modules/6.12.0")

    # The source of the kernel that comes is reworded where a required edit of cifs goes.
    system.run("dpkg -r linux-source-6.12; cp -a /var/lib/smbdirect-dkms /kept; "
               "sed -i s/cifs_abort_connection/reworded/ /var/lib/smbdirect-dkms/*/fs/smb/*/*.c")
    system.fake_builds(False)
    output = system.run(f"mv /headers /lib/modules/{new}/build; "
                        f"dpkg-reconfigure --force linux-headers-{new}")
    assert f"{new} has SMB Direct for: Samba, ksmbd." in output
    assert "cifs-connection does not fit" in output
    system.assert_ours(new, ["cifs"])
    assert warnings() == [f"a reboot into Linux {new} would end SMB Direct for cifs"]

    system.run(f"rm /lib/modules/6.12.0; apt-get install -y sudo systemd udev"
               f"{package_readme.ADD_USER}", online=True)
    for server in ("ksmbd", "samba"):
        system.run(write_server_steps(system, clone, server, "linux-source"), online=True)
        doctor = serve_a_client(system, transforms=server == "ksmbd")["doctor"]
        assert "cifs-connection does not fit" in " ".join(doctor.split())

    system.fake_builds()
    system.run(f"ln -s {running} /lib/modules/6.12.0; cp -aT /kept /var/lib/smbdirect-dkms; "
               f"dkms unbuild {system.module()} -k {new}; {UPDATE} {new}")
    system.assert_ours(new)
    assert not warnings()


@trixie
def test_the_source_is_fetched_by_the_command_that_is_named(system):
    output = system.run("dpkg -r linux-source-7.3; dpkg -i /smbdirect.deb")
    system.assert_ours(system.kernel, BOTH)
    system.run(re.search(r"Run: (.*)", output)[1], online=True)
    system.assert_ours(system.kernel)
    assert int(system.run("du -sm /var/lib/smbdirect-dkms").split()[0]) < 20


def test_failures_leave_the_stock_modules(system):
    # The source package is newer than the kernel.
    system.shrink_source()
    system.run("mkdir -p /tmp/next/DEBIAN /tmp/next/usr/src; cd /tmp; "
               "cp /usr/src/linux-source-6.12.tar.xz next/usr/src")
    for version in ("6.12.999-1", system.run("dpkg-query -Wf '${Version}' linux-source-6.12")):
        system.write("tmp/next/DEBIAN/control", f"Package: linux-source-6.12\nVersion: {version}\n"
                     "Architecture: all\nMaintainer: none\nDescription: none\n")
        system.run(f"dpkg-deb -Znone -b /tmp/next /tmp/source-{'999' in version}.deb")
    output = system.run("dpkg -i /tmp/source-True.deb; dpkg -i /smbdirect.deb")
    assert "source of Linux 6.12.999-1" in output and "smbdirect-dkms fetch" in output
    system.assert_ours(system.kernel, BOTH)

    # The right source sets off another try, in which modprobe would take only a part of the set.
    system.write("etc/depmod.d/old.conf", "override cifs * kernel/fs/smb/client\n")
    assert_refused(system, "dpkg -i /tmp/source-False.deb", "modprobe would load", "/etc/depmod.d")
    system.run("rm /etc/depmod.d/old.conf")

    # A consumer does not compile, after smbdirect.ko has.
    system.run("sed -i '1i #error on purpose' /var/lib/smbdirect-dkms/*/fs/smb/client/trace.c")
    assert "#error on purpose" in system.run("dpkg-reconfigure smbdirect-dkms")
    system.assert_ours(system.kernel, ["cifs"])
    system.run("sed -i 1d /var/lib/smbdirect-dkms/*/fs/smb/client/trace.c")
    system.run("dpkg-reconfigure smbdirect-dkms")
    system.assert_ours(system.kernel)


def mock_vendor_stack(system):
    """Install another rdma_cm, with another version of rdma_connect if symbols have versions."""
    headers = f"/lib/modules/{system.kernel}"
    system.run(f"mkdir -p {headers}/updates /opt/vendor/include; "
               f"cp -rL {headers}/source/include/rdma /opt/vendor/include; "
               f"grep drivers/infiniband/core {headers}/build/Module.symvers >/opt/vendor/symbols; "
               f"xzcat $(modinfo -k {system.kernel} -n rdma_cm) >{headers}/updates/rdma_cm.ko")
    symbols = (system.root / "opt/vendor/symbols").read_text().replace("\tdrivers/", "\t/opt/")
    stock = re.search(r"^0x(\w{8})\trdma_connect\t", symbols, re.MULTILINE)[1]
    if int(stock, 16):
        module = system.root / f"{headers[1:]}/updates/rdma_cm.ko"
        old, new = (bytes.fromhex(crc)[::-1] for crc in (stock, "12345678"))
        assert module.read_bytes().count(old) == 1
        module.write_bytes(module.read_bytes().replace(old, new))
        symbols = symbols.replace(stock, "12345678")
    system.run(f"depmod {system.kernel}")
    system.write("opt/vendor/Module.symvers", symbols)
    header = system.root / "opt/vendor/include/rdma/ib_verbs.h"
    header.write_text('#pragma message "the mock vendor stack"\n' + header.read_text())


def test_vendor_stack_with_symbol_versions(system):
    mock_vendor_stack(system)
    system.write("real-core", "")
    system.shrink_source()
    assert_refused(system, "dpkg -i /smbdirect.deb", "is from another RDMA stack", "Set RDMA_DIR")

    # The stack that is named has the same symbols as the installed one, in other versions.
    system.write(SETTINGS, "RDMA_DIR=/opt/vendor\n")
    assert_refused(system, f"sed -i s/0x12345678/0x87654321/ /opt/vendor/*.symvers; ! {UPDATE}",
                   "another version of rdma_connect", "Set RDMA_DIR")

    system.run(f"sed -i s/0x87654321/0x12345678/ /opt/vendor/*.symvers; {UPDATE}")
    system.assert_ours(system.kernel)
    assert "0x12345678\trdma_connect\n" in system.run(
        f"modprobe --dump-modversions $(modinfo -k {system.kernel} -n smbdirect)")
    system.run("grep -m 1 'the mock vendor stack' /var/lib/dkms/smbdirect/kernel-*/log/make.log")


@trixie
def test_vendor_stack_without_symbol_versions(system):
    system.run(f"! grep CONFIG_MODVERSIONS=y /boot/config-{system.kernel}")
    system.install()
    mock_vendor_stack(system)
    folder = f"/lib/modules/{system.kernel}/updates"
    assert "has changed" in system.run(f"{folder}/smbdirect/load --obstacle")
    assert_refused(system, f"! {UPDATE}", "is from another RDMA stack", "Set RDMA_DIR")
    (system.root / SETTINGS).write_bytes(b"RDMA_DIR=/opt/vendor\r\n")
    system.run(UPDATE)
    system.assert_ours(system.kernel)
    assert_refused(system, f"rm {folder}/rdma_cm.ko; depmod {system.kernel}; ! {UPDATE}",
                   "uses its own RDMA stack")


def rebuild(system, path, change=":"):
    """Make the next revision of the package that has a file, and return the archive's path."""
    name = system.run(f"dpkg-query -S '*{path}'").partition(":")[0]
    system.run(f"""
        mkdir -p /tmp/{name}/DEBIAN; cd /tmp/{name}
        dpkg-query -L {name} | grep -Evx '/[.]|/lib' |
            tar -C / -c --no-recursion --ignore-failed-read -T - 2>/dev/null | tar -x
        {change}
        for file in /var/lib/dpkg/info/{name}.p*; do
            [ ! -e $file ] || cp $file DEBIAN/${{file##*.}}
        done
        find * -type f ! -path 'DEBIAN/*' -exec md5sum {{}} + >DEBIAN/md5sums
        dpkg-query -s {name} | grep -E '^(Package|Version|Architecture|Maintainer|Description):' |
            sed '/^Version/s/$/+1/' >DEBIAN/control
        dpkg-deb -Znone -b . ../{name}.deb""")
    return f"/tmp/{name}.deb"


def rebuild_kernel(system):
    """Return the packages of a kernel whose cifs is mended under the same release name."""
    mend = "xz -d $file; echo mended >>${file%.xz}; xz ${file%.xz}"
    image = rebuild(system, f"/{system.kernel}/kernel/fs/smb",
                    f"file=$(find . -name cifs.ko.xz); {mend}")
    headers = rebuild(system, f"-{system.kernel}/include/config/auto.conf")
    source = rebuild(system, "/usr/src/linux-source-*.tar.xz", """
        cp -R /var/lib/smbdirect-dkms/* linux; echo '// mended' >>linux/fs/smb/client/cifsfs.c
        tar -cf usr/src/linux-source-*.tar.xz linux; rm -r linux""")
    return image, headers, source


@both_suites
def test_kernel_rebuilt_under_the_same_name(system):
    system.install()
    system.run(f"run-parts --arg={system.kernel} /etc/kernel/postinst.d")
    assert system.builds() == 1
    image, headers, source = rebuild_kernel(system)

    # Debian 13 has the hooks in another package than the modules.
    assert "but its headers are" in system.run(
        f"dpkg -i --force-depends {image}; dpkg-reconfigure --force linux-image-{system.kernel}")
    assert "/kernel/" in system.run(f"modinfo -k {system.kernel} -n cifs")
    system.run(f"dpkg -i --force-depends {headers} {source}")
    system.assert_ours(system.kernel)
    assert system.run(f"modinfo -k {system.kernel} -F source cifs") == "mended"
    assert system.builds() == 2

    system.run("dpkg -r smbdirect-dkms")
    system.assert_stock(system.kernel)
    system.run(f"xzcat $(modinfo -k {system.kernel} -n cifs) | tail -c 7 | grep mended")


@trixie
def test_upgrade_tells_of_old_modules_that_1_0_0_put_back(system, released):
    system.run("cp -a /lib/modules/*/kernel/fs/smb /tmp")
    install_released(system, released)
    system.run("cp -a /tmp/smb /lib/modules/*/kernel/fs")
    system.run(f"dpkg -i --force-depends {' '.join(rebuild_kernel(system))}")
    assert "apt reinstall linux-" in system.run("dpkg -i /smbdirect.deb")


def test_upgrade_keeps_settings_and_source_and_adds_siw(system, released):
    def kept():
        system.run("find /var/lib/smbdirect-dkms -type f -exec md5sum {} + >/tmp/sums")
        return set((system.root / "tmp/sums").read_text().splitlines())

    def siw_stamp():
        return system.run(f"modinfo -k {system.kernel} -F smbdirect siw")

    # Debian's kernels have no siw.
    modules = f"/lib/modules/{system.kernel}"
    system.run(f"echo CONFIG_RDMA_SIW=m >>{modules}/build/include/config/auto.conf; "
               f"cp {modules}/kernel/drivers/net/dummy.ko.xz {modules}/kernel/siw.ko.xz; "
               f"echo kernel/siw.ko >>{modules}/modules.order; "
               "cp /usr/src/linux-source-6.12.tar.xz /whole.tar.xz")
    install_released(system, released)
    settings = b"# Saved on Windows\r\nKERNEL_SOURCE=/opt/linux-$release.tar.xz\r\n\r\n"
    (system.root / SETTINGS).write_bytes(settings)
    before = kept()

    assert re.search(r"its own siw: .* lacks.*\n.* Run: smbdirect-dkms fetch", system.install())
    system.assert_ours(system.kernel)
    assert before == kept() and not siw_stamp()
    assert [path.name for path in system.root.glob("etc/kernel/*/*smbdirect*")] == 2 * [
        "30-smbdirect"]

    system.write(f"usr/src/{system.module().replace('/', '-')}/smbdirect/consumers/edits/"
                 "siw-test.edit", SIW_EDIT)
    assert "siw" not in system.run(f"mv /whole.tar.xz /opt/linux-{system.kernel}.tar.xz; {UPDATE}")
    system.assert_ours(system.kernel)
    assert before < kept() and siw_stamp() and (system.root / SETTINGS).read_bytes() == settings

    system.run("dpkg -r smbdirect-dkms")
    system.assert_stock(system.kernel)
    assert not siw_stamp()


@pytest.mark.parametrize("released", ["1.1.0"], indirect=True)
def test_upgrade_from_1_1_0_keeps_settings_and_source(system, released):
    def stored():
        return system.run(f"find /{SETTINGS} /var/lib/smbdirect-dkms -type f -exec md5sum {{}} + | "
                          "sort")

    install_released(system, released)
    system.run(f"echo '# mine' >>/{SETTINGS}; rm /usr/src/linux-source-*.tar.xz")
    before = stored()
    system.install()
    system.assert_ours(system.kernel)
    assert stored() == before and "1.1.0" not in system.run("dkms status")


@pytest.mark.parametrize("family, tool, install, remove, removal", [
    ("rhel", "rpm", "rpm -U --nodeps --replacepkgs", "rpm -e", "dnf remove"),
    ("arch", "pacman-package-manager", "pacman -Udd --noconfirm", "pacman -R --noconfirm",
     "pacman -R"),
], ids=["rpm", "pacman"])
def test_the_scripts_of_another_package_format(system, clone, tmp_path, family, tool, install,
                                               remove, removal):
    """Debian stands in for the distribution, with its package manager and its name."""
    shutil.copy(package_formats.BUILDERS[family](clone, tmp_path), system.root / "ours.pkg")
    shutil.copy(package_formats.new_kernel(family, tmp_path), system.root / "kernel.pkg")
    system.run(f"apt-get install -y {tool}", online=True)
    system.write("etc/os-release", f"ID={family}\n")
    system.write("etc/rpm/macros", f"%_install_script_path {PATH}\n")
    system.write("etc/pacman.conf", "[options]\nSigLevel = Never\n")
    system.run("mkdir -p /var/lib/pacman /var/cache/pacman/pkg; ln -sf /proc/mounts /etc/mtab")
    system.shrink_source()
    for _ in ("install", "upgrade"):
        system.run(f"{install} /ours.pkg")
        system.assert_ours(system.kernel)
        system.run("ls /usr/lib/smbdirect/*.so; smbdirectctl --version")
    assert removal in system.run("cd /usr/src/smbdirect-*; here=scripts/package; "
                                 ". $here/remedies.sh; package_removal")

    # A package with the files of a kernel sets off the build for whichever kernel needs one.
    system.run(f"dkms remove smbdirect/$(modinfo -k {system.kernel} -F version smbdirect) --all")
    system.assert_stock(system.kernel)
    system.run(f"{install} /kernel.pkg")
    system.assert_ours(system.kernel)

    system.run(f"{remove} smbdirect-dkms")
    system.assert_stock(system.kernel)
    assert not system.run("find /usr /var/lib/dkms -name '*smbdirect*' ! -path '*/linux-*'")


def test_a_bundle_serves_a_host_whose_root_is_read_only(system, clone):
    shutil.copytree(clone, system.root / "opt/smbdirect")
    system.shrink_source()
    system.run(f"make -C /opt/smbdirect bundle KDIR=/lib/modules/{system.kernel}/build; "
               "tar -C /srv -xf /opt/smbdirect/build/smbdirect-bundle.tar.gz; rm -r /opt/smbdirect")
    assert "but this is" in system.run("! /srv/smbdirect/activate")
    system.write("usr/local/bin/uname", f"#!/bin/sh\necho {system.kernel}\n")
    output = system.run(f"""
        chmod +x /usr/local/bin/uname; PATH=/usr/local/bin:$PATH
        mount -t tmpfs tmpfs /run
        for folder in /usr /etc /var /srv; do mount -o bind,ro $folder $folder; done
        /srv/smbdirect/activate; /srv/smbdirect/activate; /srv/smbdirect/sbin/smbdirectctl --help
        modinfo -k {system.kernel} -n smbdirect_socket cifs; ls /run/modprobe.d""")
    assert output.count("/updates/smbdirect/") == 2 and "zz-smbdirect.conf" in output
    system.assert_stock(system.kernel)


def test_make_install_and_uninstall(system, clone):
    shutil.copytree(clone, system.root / "opt/smbdirect")
    system.shrink_source()
    make = f"make -C /opt/smbdirect KDIR=/lib/modules/{system.kernel}/build"
    system.write("sys/kernel/security/lockdown", "none [integrity] confidentiality\n")
    assert "Ours are not signed" in system.run(f"{make} install")
    system.assert_ours(system.kernel)
    system.run("/usr/local/sbin/smbdirectctl --help; "
               f"ls /lib/modules/{system.kernel}/updates/smbdirect/Module.symvers")
    assert "make uninstall" in system.install()
    system.assert_ours(system.kernel)
    system.run(f"{make} uninstall")
    system.assert_stock(system.kernel)
    assert not system.run("find /usr/local -name '*smbdirect*'")


def test_make_dkms_install_follows_kernels_until_it_is_undone(system, clone):
    shutil.copytree(clone, system.root / "opt/smbdirect")
    system.shrink_source()
    for _ in range(2):
        system.run("make -C /opt/smbdirect dkms-install")
        system.assert_ours(system.kernel)
    system.run("/usr/local/sbin/smbdirectctl --help; /usr/local/sbin/smbdirect-dkms update")
    second, _ = system.add_kernel("linux-headers-6.12-cloud-amd64")
    system.assert_ours(second)

    system.run("make -C /opt/smbdirect dkms-uninstall")
    for kernel in (system.kernel, second):
        system.assert_stock(kernel)
    assert not system.run("find /usr /etc/kernel /var/lib/dkms -name '*smbdirect*' "
                          "! -path '*/linux-*'")
    system.install()
    assert "apt remove" in system.run("! make -C /opt/smbdirect dkms-uninstall")
    system.assert_ours(system.kernel)
