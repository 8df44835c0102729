# SPDX-License-Identifier: GPL-2.0
"""The cifs that we build, on 7.3 and 6.12, when its connection fails at the worst moment."""

import re
from contextlib import contextmanager

import pytest

import lab
from lab import host, smb, soak

PIECE = 65536
SEND_CREDITS = "/proc/fs/cifs/smbd_send_credit_target"
# Opens a file, and runs each line of its input.
HOLDER = """
import os, sys
fd = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
for number, line in enumerate(sys.stdin):
    exec(line)
    print("done", number, flush=True)
"""


class Holder:
    def __init__(self, guest, path):
        guest.run("cat >/tmp/holder.py", input=HOLDER)
        self.process = guest.start(f"exec python3 -I /tmp/holder.py {path}", interactive=True)
        self.begun = 0
        self.do("pass")

    def begin(self, line):
        self.process.write(f"{line}\n")
        self.begun += 1

    def finish(self):
        self.process.expect(f"^done {self.begun - 1}$")

    def do(self, line):
        self.begin(line)
        self.finish()


class Site:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.ksmbd = smb.Server(server)
        client.load("cifs")
        client.run(f"tc qdisc add dev {client.netdev} {soak.QDISC}")

    def netem(self, fault):
        self.client.run(f"tc qdisc change dev {self.client.netdev} {soak.QDISC} {fault}")

    def restart(self, *settings):
        self.ksmbd.stop()
        self.ksmbd.configure(*settings)
        self.ksmbd.start()

    @contextmanager
    def mounted(self, options):
        with smb.mounted(self.client, self.server.address, options) as mount:
            yield mount
        lab.wait_for(lambda: not smb.connections(self.client), "the connection to go")

    @contextmanager
    def losing(self, counter, amount=1):
        """Lose what the body makes the client send, then the connection. It stays away."""
        goal = smb.total(self.client, counter) + amount
        self.netem("loss 100%")
        yield
        lab.wait_for(lambda: smb.total(self.client, counter) >= goal, f"{counter} to be {goal}")
        self.client.delete_link()
        self.netem(soak.CALM)

    def recover(self, *settings):
        """The server forgets the old connection, with the oplocks that it held."""
        self.restart(*settings)
        self.client.add_link()


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=pytest.mark.xdist_group(f"reconnect-{name}"))
    for name in ("fast", "lts")])
def site(request):
    build = lab.build(lab.kernel(request.param), "scripts/tests/hang")
    # TCP lets a connection wait out the loss for as long as a test needs.
    with lab.pair(build, driver="siw", args=["slab_debug=U,kmalloc-*"]) as guests:
        yield Site(*guests)


def test_cached_write_is_retried_when_it_would_fit_in_fewer_pieces(site):
    """The first piece waits for the reconnect. The second could then take the third's data."""
    client = site.client
    client.run(f"head -c {3 * PIECE} /dev/urandom >/tmp/data")
    # So few credits that each write gets just one.
    site.restart("smb2 max credits = 8")
    with site.mounted("hard") as mount:
        holder = Holder(client, f"{mount}/pieces")
        holder.do("os.write(fd, open('/tmp/data', 'rb').read())")
        assert smb.total(client, "registrations") == 0
        with site.losing("registrations", 3):
            holder.begin("os.fsync(fd)")
        # ksmbd keeps the last limit that it was given.
        site.recover("smb2 max credits = 8192")
        holder.finish()
        holder.process.stop()
        assert smb.total(client, "readable_bytes") == 3 * PIECE
    assert (site.server.out(f"sha256sum <{smb.SHARE}/pieces")
            == client.out("sha256sum </tmp/data"))


def test_requests_that_were_never_sent_leave_no_region(site):
    def objects():
        """Count what smbdirect.ko has allocated, but for its list of failures."""
        traces = client.out("cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces")
        return sum(int(count) for count, function
                   in re.findall(r"(?m)^ *(\d+) (\S+) \[smbdirect\]", traces)
                   if "fail" not in function)

    client = site.client
    before = objects()
    usual = client.out(f"cat {SEND_CREDITS}; echo 2 >{SEND_CREDITS}")
    with site.mounted("hard") as mount:
        client.run(f"echo {usual} >{SEND_CREDITS}")
        holder = Holder(client, f"{mount}/direct")
        holder.do("fds = [os.open(f'{sys.argv[1]}{n}', os.O_RDWR | os.O_CREAT | os.O_DIRECT) "
                  "for n in range(8)]")
        holder.do(f"import threading; [os.pwrite(fd, bytes({PIECE}), 0) for fd in fds]")
        calls = [f"os.pwrite(fds[{n}], bytes({PIECE}), 0)" if n % 2 else
                 f"os.pread(fds[{n}], {PIECE}, 0)" for n in range(8)]
        assert objects() > before
        # All register their memory, and most then wait for credits to send with.
        with site.losing("registrations", len(calls)):
            holder.do(f"tasks = [threading.Thread(target=eval, args=(call, globals())) "
                      f"for call in {calls}]; [task.start() for task in tasks]")
        site.recover()
        holder.do("[task.join() for task in tasks]")
        holder.process.stop()
    lab.wait_for(lambda: objects() == before, "every region to be freed", 20)


def test_close_does_not_wait_for_the_next_session(site):
    with site.mounted("hard") as mount:
        holder = Holder(site.client, f"{mount}/closed")
        with site.losing("sent_messages"):
            holder.begin("os.close(fd)")
        holder.finish()
        site.recover()
        holder.process.stop()
        site.client.run(f"rm {mount}/closed")


def test_second_mount_meets_a_reconnect(site):
    client = site.client
    with site.mounted("hard") as mount:
        with site.losing("sent_messages"):
            second = client.start(f"mkdir -p /mnt/second; exec mount.cifs //{site.server.address}"
                                  f"/share /mnt/second -o rdma,hard,user={smb.USER},"
                                  f"pass={smb.PASSWORD}")
        assert "SMBDirect" in client.out("cat /proc/fs/cifs/DebugData")
        # It goes on to ask the transport for its limits.
        assert second.stop("KILL").returncode
        site.recover()
        client.run(f"touch {mount}/after")


def test_soft_mount_gives_up_on_a_server_that_hangs(site):
    client, server = site.client, site.server
    symbols = host.run("nm", server.build.module("ksmbd"))
    address = (int(server.out("cat /sys/module/ksmbd/sections/.bss"), 16)
               + int(re.search(r"^(\w+) b ksmbd_wq$", symbols, re.MULTILINE)[1], 16))
    with site.mounted("soft,echo_interval=1") as mount:
        noticed = client.log().count("has not responded")
        server.load("hang", ksmbd_wq=address)
        call = client.start(f"mkdir {mount}/hung")
        lab.wait_for(lambda: client.log().count("has not responded") > noticed,
                     "cifs to notice the silence")
        assert call.wait(check=False).returncode
        server.unload("hang")


def test_mount_gets_the_true_error(site):
    def error(address):
        result = smb.mount(client, address, check=False)
        assert result.returncode
        return result.stderr

    client = site.client
    assert "mount error(111)" in error(client.address)
    assert "mount error(101): Network is unreachable" in error("203.0.113.1")
    client.run("ip link add plain up type dummy; ip address add 198.51.100.1/24 dev plain")
    try:
        assert "mount error(19): No such device" in error("198.51.100.2")
        client.run("rdma link add rxe0 type rxe netdev plain")
        assert "mount error(111)" in error("198.51.100.1")
        assert "mount error(111)" in error(client.address)
    finally:
        client.run("rdma link delete rxe0 || :; ip link delete plain")


def test_nothing_is_left(site):
    site.ksmbd.stop()
    site.client.assert_clean()
    site.server.assert_clean()
