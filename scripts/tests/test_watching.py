# SPDX-License-Identifier: GPL-2.0
"""Metrics, bottlenecks, versions and the self-test."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import fault_rig
import lab
from diagnosis import SHELL, TOOL, ctl, ctl_json, install, only
from lab import smb
from smbdirectctl import VERSION
from smbdirectctl.text import shell_word
from test_ctl_perf import serving

PARAMETERS = "/sys/module/smbdirect/parameters"
SCRAPE = ("import urllib.request as r; print(r.build_opener(r.ProxyHandler({}))"
          ".open('http://127.0.0.1:9100/metrics').read().decode())")


def prometheus(program):
    """Installed, the packages would start servers on this host."""
    root = lab.CACHE / "prometheus"
    with lab.host.locked(root):
        if not root.exists():
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            lab.debian.unpack("prometheus prometheus-node-exporter", None, partial)
            if not (partial / "usr/bin/promtool").exists():
                lab.debian.unpack("promtool", None, partial / "own")
            partial.rename(root)
    return next(root.glob(f"**/usr/bin/{program}"))


def samples(text):
    return {name: float(value) for name, value in re.findall(r"^(smbdirect_.*) (\S+)$", text, re.M)}


@pytest.mark.parametrize("kernel", ["fast", "lts"])
def test_metrics_only_rise_and_reach_node_exporter(kernel):
    with lab.Guest(lab.build(lab.kernel(kernel))) as guest:
        assert samples(ctl(guest, "metrics").stdout) == {"smbdirect_up": 0}
        hostile = shell_word(os.fsdecode(b'a"}1\\n\x1b\xff'))
        guest.run(f"ip link add {hostile} type dummy; rdma link add x type siw netdev {hostile}")
        smb.Server(guest)
        looks = [samples(ctl(guest, "metrics").stdout)]
        for _ in range(2):
            with smb.mounted(guest, guest.address, "cache=none") as mount:
                guest.run(f"dd if=/dev/zero of={mount}/file bs=1M count=1")
                looks.append(samples(ctl(guest, "metrics").stdout))
            looks.append(samples(ctl(guest, "metrics").stdout))
        guest.run(f"echo 203.0.113.1 >{PARAMETERS}/allow")
        assert smb.mount(guest, guest.address, check=False).returncode

        guest.run("mkdir /tmp/textfile")
        ctl(guest, "metrics --output /tmp/textfile/smbdirect.prom")
        text = guest.out("cat /tmp/textfile/*") + "\n"
        guest.run("cd /tmp; mknod null c 1 3; ln -s textfile/smbdirect.prom link; ln -s x dangling")
        for name, kind in (("null", "-c"), ("link", "-L"), ("dangling", "-L"), ("textfile", "-d")):
            assert "not a plain file" in ctl(guest, f"metrics -o /tmp/{name}", 2).stderr
            guest.run(f"test {kind} /tmp/{name}")
        looks.append(now := samples(text))
        subprocess.run([prometheus("promtool"), "check", "metrics"], input=text, text=True,
                       check=True)
        for before, after in zip(looks, looks[1:]):
            assert before.keys() == after.keys()
            assert not [name for name in before if after[name] < before[name]
                        and re.search("_total|_latency", name)]
        assert now['smbdirect_connects_total{role="server"}'] == 2
        assert now['smbdirect_rdma_read_bytes_total{role="server"}'] == 2 << 20
        assert now['smbdirect_transfer_latency_seconds_count{role="server"}'] >= 2
        assert now['smbdirect_refusals_total{cause="not-allowed"}'] >= 1
        assert now['smbdirect_failures_total{cause="refused"}'] >= 1
        assert r'netdev="a\"}1\\n\\033\\377"' in text

        guest.start(f"exec {prometheus('prometheus-node-exporter')} --collector.disable-defaults "
                    "--collector.textfile --collector.textfile.directory=/tmp/textfile "
                    "--web.listen-address=127.0.0.1:9100").expect("Listening on")
        served = guest.run("python3 -I -", input=SCRAPE).stdout
        assert "node_textfile_scrape_error 0" in served and len(samples(served)) == len(now)
        rules = (TOOL.parent / "alerts.yml").read_text()
        assert set(re.findall(r"smbdirect_\w+", rules)) <= set(re.findall(r"smbdirect_\w+", served))


def test_alert_rules_are_valid():
    assert "SUCCESS: 7 rules" in lab.host.run(prometheus("promtool"), "check", "rules",
                                              TOOL.parent / "alerts.yml")


STREAM = """
import socket, sys, time
sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 257)
if sys.argv[1] == "send":
    sock.connect((sys.argv[2], 7000))
    while True:
        sock.sendall(b"\\0\\4\\0\\0" + bytes(1 << 18))
sock.bind(("", 7000))
sock.listen()
print("listening", flush=True)
sock = sock.accept()[0]
while sock.recv(1 << 18):
    time.sleep(float(sys.argv[2]))
"""


@pytest.fixture(scope="module")
def guests():
    with lab.pair(lab.build(lab.kernel("fast"))) as both:
        for guest in both:
            guest.load("smbdirect_socket")
        yield both


@contextmanager
def hampered(guests, netem, credits):
    for guest in guests:
        guest.run(f"echo {credits} >{PARAMETERS}/credits; "
                  f"tc qdisc replace dev vec0 root netem limit 100000 {netem}")
    yield
    for guest in guests:
        guest.run("tc qdisc delete dev vec0 root; pkill python3 || :")
        lab.wait_for(lambda: not smb.connections(guest), "the connection to go")


@pytest.mark.xdist_group("bottleneck")
@pytest.mark.parametrize("netem, credits, pause, verdicts", [
    ("delay 50ms", 0, 0, ["delay"]), ("loss 2%", 0, 0, ["loss"]), ("", 2, 0, ["credits"]),
    ("", 0, 0.3, ["peer-reader", "reader"]),
], ids=["delay", "loss", "credits", "reader"])
def test_watch_names_the_bottleneck(guests, netem, credits, pause, verdicts):
    client, server = guests
    with hampered(guests, netem, credits):
        server.start(f"python3 -I - take {pause}", input=STREAM).expect("listening")
        client.start(f"python3 -I - send {server.address}", input=STREAM)
        lab.wait_for(lambda: smb.total(server, "recv_bytes") > 1 << 20, "traffic")
        for guest, verdict in zip(guests, verdicts):
            def named_each_time():
                looks = ctl(guest, "status --json --watch 1 --count 3").stdout.splitlines()
                return {only(json.loads(look)["connections"])["bottleneck"]
                        for look in looks} == {verdict}
            lab.wait_for(named_each_time, f"the verdict {verdict}")
        assert "Bottleneck: " in ctl(client, "status --watch 2 --count 1").stdout


def test_version_tells_a_stale_module():
    build = lab.build(lab.kernel("fast"))
    with lab.Guest(build) as guest:
        install(guest)
        guest.load("smbdirect")
        assert ctl_json(guest, "--version") == {"smbdirectctl": VERSION, "loaded": VERSION,
                                                "installed": VERSION, "differs": False}
        module = build.module("smbdirect").read_bytes()
        (guest.shared / "smbdirect.ko").write_bytes(
            re.sub(rb"srcversion=\w{4}", b"srcversion=ELSE", module))
        install(guest, {"smbdirect": guest.shared / "smbdirect.ko"})
        assert "is not the installed one" in ctl(guest, "--version").stdout
        assert "another build" in ctl(guest, "doctor").stdout


@pytest.mark.parametrize("line, wanted", [
    ("d", "doctor disconnect"), ("--v", "--version"), ("status --w", "--watch"),
    ("perf -m r", "read")])
def test_completion(line, wanted):
    script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_smbdirectctl "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
    assert lab.host.run("bash", "-c", script, TOOL.parent / "completion.bash", TOOL,
                        *line.split()).strip() == wanted


@pytest.mark.parametrize("kernel, driver", [("fast", "rxe"), ("fast", "siw"), ("lts", "rxe")])
def test_selftest_passes_and_its_report_names_nobody(kernel, driver):
    with lab.pair(lab.build(lab.kernel(kernel)), driver=driver) as (client, server):
        for guest in (client, server):
            guest.load("smbdirect_perf")
        client.run("hostname secret-host; mkdir /tmp/here")
        with serving(server, server.address):
            assert "PASSED" in client.out(f"cd /tmp/here; {SHELL}smbdirectctl selftest "
                                          f"{server.address} -t 0.2 -W 60", 300)
        text = client.out("cat /tmp/here/*")
        report = json.loads(text)
        assert [step["result"] for step in report["steps"]] == ["passed"] * 8
        assert only(report["ports"])["driver"] == driver and report["quirks"]
        assert not re.search(r"192\.0\.2|2001:|secret-host|vec0", text)


@pytest.mark.parametrize("fault, step", [
    ({"calls": 1 << 7}, "connect"), ({"calls": 1 << 9}, "rdma-one-descriptor"),
], ids=["no queue", "no registration"])
def test_selftest_names_the_step_that_fails(fault, step):
    with lab.Guest(fault_rig.build()) as guest:
        guest.load("smbdirect_perf")
        with serving(guest, guest.address):
            guest.load("smbdirect_faults_inject", **fault)
            result = ctl(guest, f"selftest {guest.address} -W 60 -o /tmp/report", 1)
        assert "FAILED" in result.stdout and f"failed at the step {step}:" in result.stderr
        text = guest.out("cat /tmp/report")
        assert only(json.loads(text)["steps"], result="failed")["step"] == step
        assert guest.address not in text
