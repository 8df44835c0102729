# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl where no guest is needed: its command line, and hosts that the lab cannot be."""

import json
import re
import shutil
import subprocess
from collections import Counter

import pytest

import lab
from diagnosis import TOOL
from smbdirectctl import causes, cli, doctor, driver, fabric, measure, modules, proc, routes
from smbdirectctl.host import Host


class FakeHost(Host):
    """A host made of files, and of the output of commands that start with given words."""

    def __init__(self, root, files, outputs=()):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content)
        self.outputs = dict(outputs)
        super().__init__(root)

    def output(self, *command):
        return next((text for start, text in self.outputs.items()
                     if " ".join(command).startswith(start)), "")


def test_runs_through_a_link_to_an_installed_copy(tmp_path):
    shutil.copytree(TOOL.parent, tmp_path / "share/smbdirectctl")
    (tmp_path / "tool").symlink_to("share/smbdirectctl/smbdirectctl")
    done = subprocess.run([tmp_path / "tool", "--help"], cwd="/", env={}, capture_output=True)
    assert done.returncode == 0 and b"doctor" in done.stdout


@pytest.mark.parametrize("line", [
    "", "serve", "status -w 0", "status -w nan", "ping h -s 65K", "ping h -c 0", "ping h -p 65536",
    "perf h -s 9M", "perf h -s 1x", "perf h -d 65", "perf h -m echo", "disconnect", "disconnect x",
    "disconnect 4294967296"])
def test_bad_usage(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.arguments(line.split())
    assert "error: " in capsys.readouterr().err


def test_man_page_has_every_command_and_option():
    page = (TOOL.parent / "smbdirectctl.8").read_text().replace("\\-", "-")
    for name, sub in cli.parser()._subparsers._group_actions[0].choices.items():
        assert f".SS {name}" in page
        for option in re.findall(r"--[a-z]+", sub.format_help()):
            assert option in page


def test_records_may_grow():
    assert proc.parse(rb'id=7 new=x name="12" reason="a=b \042c\134" error=-5 empty=""') == {
        "id": 7, "new": "x", "name": "12", "reason": 'a=b "c\\', "error": -5, "empty": ""}


def test_percentiles_are_nearest_rank():
    assert measure.percentiles(Counter(range(1000, 1001000, 1000))) == {
        "min": 1, "p50": 500, "p90": 900, "p99": 990, "p99.9": 999, "max": 1000}


def test_buckets_are_within_one_percent():
    for ns in (1, 127, 128, 129, 1000, 65535, 65536, 60 * 10**9):
        shift = max(ns.bit_length() - 7, 0)
        index = (shift << 6) + (ns >> shift)
        assert index < driver.BUCKETS and driver.bucket_ns(index) == pytest.approx(ns, rel=0.01)


def test_every_documented_cause_has_advice(tmp_path):
    page = (lab.ROOT / "Documentation/troubleshooting.rst").read_text()
    table = "".join(re.findall(r"Cause +Meaning(.*?\n)\n", page, re.DOTALL))
    documented = re.findall(r"^``([a-z-]+)``", table, re.MULTILINE)
    host = FakeHost(tmp_path, {})
    advice = {cause: causes.remedy(host, {"cause": cause, "peer": "192.0.2.1:445"})[0]
              for cause in (*documented, "from-the-future")}
    assert len(documented) >= 23 and len(set(advice.values())) == len(advice)


OURS = {"modprobe --ignore-install --show-depends smbdirect": "insmod /updates/smbdirect.ko.xz \n"}
KEY = "1 I------ 1 perm 1f010000 0 0 asymmetri {}: 00ff: X509.rsa 00ff []\n"


@pytest.mark.parametrize("signer, key, level, enrols", [
    ("", "Debian", "fail", True), ("DKMS key", "Debian", "fail", True),
    ("DKMS key", "DKMS key", "ok", False), ("DKMS key", None, "skip", False)])
def test_signing_keys_under_lockdown(tmp_path, signer, key, level, enrols):
    host = FakeHost(tmp_path, {"sys/kernel/security/lockdown": "none [integrity] confidentiality",
                               "proc/keys": KEY.format(key) if key else ""},
                    {**OURS, "modinfo -F signer": signer})
    finding = modules.check_signing(host)
    assert finding.level == level
    assert ("mokutil --import /var/lib/dkms/mok.pub" in finding.commands) == enrols


def test_mismatched_symbol_versions(tmp_path):
    host = FakeHost(tmp_path, {"var/lib/dpkg/info/smbdirect-dkms.list": ""},
                    {"dmesg": "[ 9.1] smbdirect: disagrees about version of symbol rdma_listen\n"})
    finding, = modules.check_symbols(host)
    assert "rdma_listen" in finding.summary and "RDMA_DIR" in finding.advice
    assert finding.commands == ["dpkg-reconfigure smbdirect-dkms"]


def test_consumer_with_a_transport_of_its_own(tmp_path):
    host = FakeHost(tmp_path, {"sys/module/cifs/initstate": "live",
                               "proc/kallsyms": "0000 t smbd_get_connection\t[cifs]\n"})
    finding = modules.check_consumer(host, "cifs")
    assert finding.level == "warn" and "came with the kernel" in finding.summary


def test_a_spare_port_that_is_down_is_no_failure(tmp_path):
    port = ('device="d" port={} fabric=ib netdev="" link={} usable=yes reason="" '
            'addresses="192.0.2.1"\n')
    files = {f"proc/net/smbdirect/{name}": "" for name in proc.FILES}
    for first, level in (("up", "warn"), ("down", "fail")):
        files["proc/net/smbdirect/devices"] = port.format(1, first) + port.format(2, "down")
        assert list(fabric.check(FakeHost(tmp_path, files)))[-1].level == level


@pytest.mark.parametrize("number, contained", [(4026531836, False), (4026532200, True)])
def test_a_container_is_sent_to_its_host_for_what_it_cannot_do(tmp_path, number, contained):
    host = FakeHost(tmp_path, {"proc/self/ns/net": ""})
    (tmp_path / "proc/self/ns/pid").symlink_to(f"pid:[{number}]")
    finding = doctor.localise(host, next(fabric.check(host)))
    assert ("On its host, run: rdma link add" in finding.advice) == contained
    assert bool(finding.commands) != contained


def with_port(tmp_path, netdev, interface, outputs=()):
    """Return a container whose interface has an address of the host's card."""
    files = {f"proc/net/smbdirect/{name}": "" for name in proc.FILES} | {
        "proc/sys/net/core/somaxconn": "",
        "proc/net/smbdirect/devices": f'device="d" port=1 fabric=ib netdev="{netdev}" link=up '
                                      'usable=yes reason="" addresses="192.0.2.1"\n'}
    links = [{"ifname": interface, "flags": ["UP"],
              "addr_info": [{"family": "inet", "local": "192.0.2.1", "prefixlen": 24}]}]
    return FakeHost(tmp_path, files, {"ip -json address": json.dumps(links),
                                      "rdma -j link": '[{"ifname": "d", "port": 1}]',
                                      **dict(outputs)})


@pytest.mark.parametrize("netdev, interface", [("ens1", "net1"), ("", "ib0")],
                         ids=["macvlan", "IPoIB"])
def test_a_container_can_use_a_card_that_has_its_address(tmp_path, netdev, interface):
    assert {one.level for one in fabric.check(with_port(tmp_path, netdev, interface))} == {"ok"}


def test_a_container_s_device_is_not_added_to_the_host_s_interface(tmp_path):
    host = FakeHost(tmp_path, {"proc/self/ns/net": "", "proc/sys/net/core/somaxconn": ""})
    (tmp_path / "proc/self/ns/pid").symlink_to("pid:[4026532200]")
    assert "--net rdma link add" in doctor.localise(host, next(fabric.check(host))).advice


@pytest.mark.parametrize("route, commands", [
    ("", [["ip route add 203.0.113.9 via GATEWAY dev ib0"]]), ('[{"dev": "ib0"}]', [])])
def test_a_client_that_tcp_answers_through_another_interface(tmp_path, route, commands):
    host = with_port(tmp_path, "", "ib0", {
        "ip -json route get": route,
        "ip -json -4 route show": '[{"dst": "192.0.2.0/24", "dev": "ib0"}]',
        "ss": "ESTAB 0 0 [::ffff:192.0.2.1]%ib0:445 [::ffff:203.0.113.9]:50000\n"
              "ESTAB 0 0 198.51.100.1:445 203.0.113.10:50000\n"})
    assert [one.commands for one in routes.check(host) if one.level == "warn"] == commands
