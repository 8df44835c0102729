# SPDX-License-Identifier: GPL-2.0
"""/proc/net/smbdirect, and what smbdirectctl status makes of it."""

import json
import os

import pytest

import lab
from diagnosis import SHELL, apply, ctl, ctl_json, doctor, only, records
from lab import smb
from smbdirectctl import proc
from smbdirectctl.text import printable, shell_word

MIB = 1 << 20
# Room for the SMB headers, and for the requests that set up a session.
OVERHEAD = 128 << 10


@pytest.fixture(scope="module")
def fast():
    return lab.build(lab.kernel("fast"))


@pytest.mark.parametrize("driver, options", [("rxe", ""), ("siw", ""), ("rxe", "seal")])
def test_status_counts_a_copy_on_both_hosts(fast, driver, options):
    with lab.pair(fast, driver=driver) as (client, server):
        smb.Server(server)
        smb.keep_to_messages(client)
        server.run(f"head -c 3M /dev/urandom >{smb.SHARE}/old")
        with smb.mounted(client, server.address, f"cache=none,{options}".strip(",")) as path:
            client.run(f"dd if={path}/old of=/dev/null bs=1M count=3")
            # The copy stays half done until we have looked.
            copy = client.start(f"(head -c 8M /dev/zero; read -r _; head -c 8M /dev/zero) | "
                                f"dd of={path}/new bs=1M iflag=fullblock", interactive=True)

            def check(written):
                lab.wait_for(lambda: server.out(f"stat -c %s {smb.SHARE}/new || :") == str(written),
                             "the copy")
                near, far = (only(ctl_json(guest, "status")["connections"])
                             for guest in (client, server))
                assert (near["role"], near["peer"]) == ("client", f"{server.address}:{server.port}")
                assert (far["role"], far["peer"]) == ("server", near["local"])
                assert near["local"].startswith(f"{client.address}:")
                for count in (near["total_sent_bytes"], far["total_recv_bytes"]):
                    assert written <= count < written + OVERHEAD
                for count in (near["total_recv_bytes"], far["total_sent_bytes"]):
                    assert 3 * MIB <= count < 3 * MIB + OVERHEAD
                assert far["rdma_read_bytes"] == near["readable_bytes"] == \
                    (0 if options else written)

            check(8 * MIB)
            watch = server.start(f"{SHELL}exec smbdirectctl status --json --watch 0.2")
            watch.expect('"recv_bytes_per_second": 0')
            copy.write("\n")
            copy.wait()
            check(16 * MIB)
            watch.expect(r'"total_recv_bytes": 16\d{6}, [^\n]*"recv_bytes_per_second": 0')
            looks = [only(json.loads(line)["connections"])
                     for line in watch.stop().stdout.split("\n")[:-1]]
            moved = sum(now["recv_bytes_per_second"] * (now["age_ms"] - then["age_ms"]) / 1000
                        for then, now in zip(looks, looks[1:]))
            assert 8 * MIB - 100 <= moved < 8 * MIB + OVERHEAD

            shown = ctl(server, "status --verbose --count 1").stdout
            assert f"{client.address}:" in shown and "16.0 MiB" in shown


CHURN = """
import os, subprocess, sys, threading
from smbdirectctl import proc
from smbdirectctl.driver import Driver, resolve

address, device = sys.argv[1:]
seen, done = set(), threading.Event()

def read():
    while not done.wait(0.01):
        for name in proc.FILES:
            with open(proc.FOLDER / name, "rb", buffering=0) as file:
                text = b"".join(iter(lambda: file.read(300), b"")).decode()
            seen.update(f"file={name} {line}" for line in text.splitlines())

def churn(port):
    server = Driver()
    server.listen(resolve(address, port))
    for turn in range(6):
        client = Driver()
        for refusal in range(3):
            try:
                client.connect(b"", resolve(address, 999))
            except ConnectionRefusedError:
                pass
        client.connect(b"", resolve(address, port))
        server.accept()
        client.run("write", 8192, 2, 0, 60)
        if turn < 5:
            os.close(client.fd)
    if port % 2:
        os.close(server.fd)

threading.excepthook = lambda failure: (print(failure, flush=True), os._exit(1))
reader = threading.Thread(target=read)
workers = [threading.Thread(target=churn, args=[port]) for port in (2000, 2001)]
for thread in (reader, *workers):
    thread.start()
for thread in workers:
    thread.join()
subprocess.run(["rdma", "link", "delete", device], check=True)
done.set()
reader.join()
print(*seen, sep="\\n")
"""


@pytest.mark.smp
@pytest.mark.parametrize("driver", ["rxe", "siw"])
def test_files_can_be_read_during_churn(driver):
    kernel = lab.kernel(os.environ.get("SMBDIRECT_KERNEL", "checked"))
    with lab.Guest(lab.build(kernel), driver) as guest:
        guest.load("smbdirect_perf")
        lines = guest.run(f"PYTHONPATH={lab.ROOT}/scripts python3 - {guest.address} "
                          f"{guest.device}", 900, input=CHURN).stdout.splitlines()
        seen = [proc.parse(line.encode()) for line in lines]
        assert len({one["id"] for one in seen if one["file"] == "connections"}) >= 12
        # No listener waits here.
        files = set(proc.FILES) - {"waiting"}
        assert {record["file"] for record in seen} == files
        for name in files:
            shapes = {tuple(one) for one in seen if one["file"] == name}
            assert len(shapes) == (3 if name == "totals" else 1), "a torn line"
        assert len(records(guest, "failures")) == 32
        guest.add_link()
        guest.assert_clean()


def test_each_namespace_has_its_own_files(fast):
    with lab.Guest(fast) as guest:
        guest.run("ip netns add before")
        smb.Server(guest)
        guest.run("ip netns add after")
        assert smb.mount(guest, "198.51.100.1", check=False).returncode
        with smb.mounted(guest, guest.address):
            for name in ("before", "after"):
                inside = f"ip netns exec {name}"
                for file in ("listeners", "connections", "failures"):
                    assert records(guest, file) and not records(guest, file, inside)
                assert guest.netdev not in str(records(guest, "interfaces", inside))
                assert guest.address not in str(records(guest, "devices", inside))

                guest.run(f"{inside} mount.cifs //203.0.113.1/share /mnt -o rdma,guest",
                          check=False)
                assert only(records(guest, "failures", inside))["peer"].startswith("203.0.113.1:")
                assert only(records(guest, "failures"))["peer"].startswith("198.51.100.1:")
                guest.run(f"ip netns delete {name}")


@pytest.mark.parametrize("name", [b"a\"b\\c=d'e", b"$(>x);`>x`", b"\x1b[2J\x07\xff"])
def test_hostile_names_stay_text(fast, name):
    name = os.fsdecode(name)
    with lab.Guest(fast, None) as guest:
        guest.load("smbdirect")
        guest.run(f"ip link set dummy0 down; ip link set dummy0 name {shell_word(name)}")
        apply(guest, only(doctor(guest), check="device", level="fail")["commands"])
        guest.run(f"rdma dev set rxe0 name {shell_word(name)}")
        assert printable(name) in ctl(guest, "doctor", 1).stdout
        apply(guest, only(doctor(guest), check="port", level="fail")["commands"])

        port = only(ctl_json(guest, "status")["devices"])
        assert (port["device"], port["netdev"], port["link"]) == (name, name, "up")
        for text in (guest.out("cat /proc/net/smbdirect/*"), ctl(guest, "status -v").stdout):
            assert text.isascii() and text.replace("\n", "").isprintable()
        assert guest.out("ls /tmp/x 2>/dev/null || :") == ""
