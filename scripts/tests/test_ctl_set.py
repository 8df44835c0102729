# SPDX-License-Identifier: GPL-2.0
"""doctor on hosts whose installed set is not the one in use, and on iWARP cards."""

import pytest

from smbdirectctl import distribution, modules, proc, server
from test_ctl import KEY, FakeHost

FOLDER = "/lib/modules/7.3/updates/smbdirect"
PLAN = "modprobe --ignore-install --show-depends"
INSTALLED = {
    f"{PLAN} smbdirect": f"insmod {FOLDER}/smbdirect.ko \n",
    f"{PLAN} cifs": f"insmod {FOLDER}/smbdirect.ko \ninsmod {FOLDER}/cifs.ko \n",
    "modinfo -F version": "1.1.0\n", "modinfo -F signer": "DKMS key\n"}
EDITS = f"{FOLDER[1:]}/edits.log"
OWN_LOADED = {"sys/module/cifs/initstate": "live", "sys/module/siw/initstate": "live",
              EDITS: "applied siw-fault\n"}
PACKAGE = {"var/lib/dpkg/info/smbdirect-dkms.list": "", f"{FOLDER[1:]}/from-dkms": "",
           "usr/lib/smbdirect-dkms/step": ""}
STALE = {f"{FOLDER}/load --obstacle": "the kernel has changed\n"}


def remedies(host):
    return {finding.check: list(finding.commands)
            for finding in modules.check(host) if finding.commands}


@pytest.mark.parametrize("files, outputs, wanted", [
    (PACKAGE | {"sys/module/module/parameters/sig_enforce": "Y", "proc/keys": KEY.format("Debian")},
     {}, {"signing": ["mokutil --import /var/lib/dkms/mok.pub"]}),
    (PACKAGE, STALE, {"set": ["dpkg-reconfigure smbdirect-dkms"]}),
    ({}, STALE, {"set": ["make install"]}),
    (PACKAGE, {}, {"smbdirect": ["modprobe smbdirect"], "cifs": ["rmmod cifs", "modprobe cifs"],
                   "siw": ["rmmod siw", "modprobe siw"]}),
], ids=["key not enrolled", "stale package", "stale make install", "not yet reloaded"])
def test_only_a_remedy_that_can_work_is_given(tmp_path, files, outputs, wanted):
    assert remedies(FakeHost(tmp_path, OWN_LOADED | files, INSTALLED | outputs)) == wanted


@pytest.mark.parametrize("version, levels", [("1.0.0", ["warn"]), ("1.1.0", [])])
def test_an_earlier_release_in_memory_is_noticed(tmp_path, version, levels):
    host = FakeHost(tmp_path, {"sys/module/smbdirect/version": version}, INSTALLED)
    assert [finding.level for finding in modules.check_set(host)] == levels


@pytest.mark.parametrize("later, files, outputs, commands", [
    ("7.10.1", PACKAGE, {}, [["dpkg-reconfigure smbdirect-dkms"]]),
    ("7.10.1", {"usr/lib/smbdirect-dkms/step": ""}, {}, [["smbdirect-dkms update"]]),
    ("7.10.1", {}, {}, [["make install KDIR=/lib/modules/7.10.1/build"]]),
    ("7.4", {"lib/modules/7.4/updates/smbdirect/load": ""}, {"/lib/modules/7.4/": "it is stale"},
     [["make install KDIR=/lib/modules/7.4/build"]]),
    ("7.4", {"lib/modules/7.4/updates/smbdirect/load": ""}, {}, []),
    ("6.1.0", {}, {}, []),
], ids=["package", "DKMS alone", "make install", "stale", "ready", "older"])
def test_a_kernel_without_the_set_is_named_before_the_reboot(tmp_path, later, files, outputs,
                                                             commands):
    files = files | {"proc/sys/kernel/osrelease": "7.3\n", f"{FOLDER[1:]}/load": "",
                     f"lib/modules/{later}/modules.order": ""}
    found = [one for one in modules.check(FakeHost(tmp_path, files, outputs))
             if one.check == "kernels"]
    assert [list(one.commands) for one in found] == commands
    assert all(later in one.summary for one in found)


LEFT_OUT = "left out cifs: its source is missing\nto add cifs: Run: smbdirect-dkms fetch 7.4\n"


@pytest.mark.parametrize("running, warned", [("cifs.ko.xz", True), ("ksmbd.ko", False)])
def test_a_kernel_that_loses_one_module_is_named_before_the_reboot(tmp_path, running, warned):
    later = "lib/modules/7.4/updates/smbdirect"
    host = FakeHost(tmp_path, {
        "proc/sys/kernel/osrelease": "7.3\n", f"{FOLDER[1:]}/load": "", f"{later}/load": "",
        f"{FOLDER[1:]}/{running}": "", "lib/modules/7.4/modules.order": "",
        f"{later}/edits.log": LEFT_OUT})
    assert [(one.summary[-8:], one.commands) for one in modules.check_later_kernels(host)] == (
        warned * [("for cifs", ["smbdirect-dkms fetch 7.4"])])


@pytest.mark.parametrize("files, level", [
    ({"proc/7/cmdline": "/usr/sbin/smbd\0", "sys/module/cifs/initstate": "live"}, "skip"),
    ({}, "warn"), ({"sys/module/cifs/initstate": "live"}, "fail"),
], ids=["Samba server", "not in use", "in use"])
def test_a_cifs_that_was_left_out(tmp_path, files, level):
    outputs = INSTALLED | {f"{PLAN} cifs": "insmod /lib/modules/7.3/kernel/cifs.ko \n"}
    found = modules.check_consumer(FakeHost(tmp_path, files | {EDITS: LEFT_OUT}, outputs), "cifs")
    assert (found.level, found.commands) == (level, ["smbdirect-dkms fetch 7.4"])


def test_an_optional_edit_that_was_skipped_is_shown(tmp_path):
    host = FakeHost(tmp_path, {EDITS: "applied cifs-a\nmisfit cifs-b: no such lines\n"}, INSTALLED)
    assert [(one.level, one.summary[-8:]) for one in modules.check(host)
            if one.check == "edits"] == [("warn", ": cifs-b")]


@pytest.mark.parametrize("system, unit, command, key", [
    ("ID=debian", "smbd", "apt install", "/var/lib/dkms/mok.pub"),
    ("ID=ubuntu\nID_LIKE=debian", "smbd", "apt install", "/var/lib/shim-signed/mok/MOK.der"),
    ('ID="almalinux"\nID_LIKE="rhel centos"', "smb", "dnf install", "/var/lib/dkms/mok.pub"),
    ("ID=arch", "smb", "pacman -U", "/var/lib/dkms/mok.pub"),
    ("ID=gentoo", "smb", "make dkms-install", "/var/lib/dkms/mok.pub"),
])
def test_remedies_fit_the_distribution(tmp_path, system, unit, command, key):
    host = FakeHost(tmp_path, {"etc/os-release": system,
                               f"usr/lib/systemd/system/{unit}.service": ""})
    assert distribution.install(host)[1][0].startswith(command)
    assert (distribution.dkms_key(host), distribution.samba_unit(host)) == (key, unit)


@pytest.mark.parametrize("edits, taint, levels", [
    ("applied siw-fault", "O", ["ok"]), ("applied siw-fault", "", ["warn"]),
    ("left out siw: it is built into the kernel", "", ["warn"]),
    ("skipped siw-fault: already mended", "", []),
], ids=["ours", "own", "left out", "sound"])
@pytest.mark.parametrize("name, module", [("siw", "siw"), ("rxe", "rdma_rxe")])
def test_a_driver_that_lacks_our_fixes_is_noticed(tmp_path, name, module, edits, taint, levels):
    files = {EDITS: edits.replace("siw", name), f"sys/module/{module}/taint": taint}
    host = FakeHost(tmp_path, files, INSTALLED)
    assert [finding.level for finding in modules.check_driver(host, name)] == levels


@pytest.mark.parametrize("fabric, driver, program, warned", [
    ("iwarp", "cxgb4", "iwpmd", True), ("iwarp", "cxgb4", "sshd", False),
    ("iwarp", None, "iwpmd", False), ("iwarp", "erdma", "iwpmd", False),
    ("ib", "ice", "iwpmd", False),
], ids=["card", "no iwpmd", "siw", "erdma", "RoCE"])
def test_port_mapper_that_moves_the_listener(tmp_path, fabric, driver, program, warned):
    files = {f"proc/net/smbdirect/{name}": "" for name in proc.FILES} | {
        "proc/net/smbdirect/devices": f'device="d" port=1 fabric={fabric} netdev="" link=up '
                                      'usable=yes reason="" addresses="192.0.2.1"\n',
        "proc/7/cmdline": f"/usr/sbin/{program}\0", "proc/8/cmdline": "ksmbd.mountd\0",
        "run/systemd/system/unit": ""}
    if driver:
        files["sys/class/infiniband/d/device/uevent"] = f"DRIVER={driver}\nPCI_CLASS=20000\n"
    found = [(one.level, one.commands) for one in server.check(FakeHost(tmp_path, files))
             if one.check == "iwpmd"]
    assert found == warned * [
        ("warn", ["systemctl mask --now iwpmd.service", "systemctl restart ksmbd"])]
