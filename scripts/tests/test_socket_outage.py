# SPDX-License-Identifier: GPL-2.0
"""The socket when its path or its QP fails."""

from pathlib import Path

import pytest

import fault_rig
import lab

PYTHON = f"PYTHONPATH={Path(__file__).parent} exec python3 -"
KEEPER = """
from sockets import *
listener = fresh(); listener.bind(("", 4450)); listener.listen()
print("listening", flush=True)
kept = [listener.accept() for _ in range(99)]
"""
PRELUDE = """
import signal, subprocess, termios
from pathlib import Path
from sockets import *
BREAK = struct.pack("<4sHHIHHIIq76x", b"\\xfeSMB", 64, 0, 0, 0x12, 0, 1, 0, -1)
def connected():
    sock = fresh(); sock.connect((address(), 4450)); return sock
def netem(loss):
    subprocess.run(f"tc qdisc replace dev vec0 root netem loss {loss}%".split(), check=True)
def unacknowledged(sock):
    return struct.unpack("i", fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)))[0]
def clogged():
    '''Return a socket with a region, on which a LOCAL_INV cannot complete.'''
    sock = connected()
    region = Region(sock, bytes(4096))
    netem(100)
    sock.setblocking(False)
    with fails("EAGAIN"):
        while True:
            sock.send(frame(bytes(8000)))
    return sock, region
def failures():
    return status("failures")
"""
CASES = {
    "output_queue_keeps_what_is_unacknowledged": """
sock = connected()
sock.sendall(frame(bytes(50)))
until(lambda: unacknowledged(sock) == 0)
netem(100)
sock.sendall(frame(bytes(96)))
for _ in range(5):
    time.sleep(0.1)
    assert unacknowledged(sock) == 100
netem(0)
until(lambda: unacknowledged(sock) == 0)
""",
    # smbd asks a second later, and drops a client whose break is not known to have arrived.
    "break_that_arrived_before_an_outage_is_acknowledged": """
sock = connected()
sock.sendall(2 * frame(BREAK))
time.sleep(0.5)
netem(100)
sock.sendall(frame(bytes(96)))
assert unacknowledged(sock) == 100
""",
    # A probe that fell into an outage would end the idle connection. Without one, 100 are left.
    "question_after_a_break_sends_no_probe": """
sock = connected()
netem(0)
sock.sendall(frame(BREAK))
time.sleep(0.5)
sock.sendall(frame(bytes(96)))
assert unacknowledged(sock) == 100
until(lambda: unacknowledged(sock) == 0)
""",
    "output_queue_drains_on_a_long_path_that_is_never_idle": """
sock = connected()
subprocess.run("tc qdisc replace dev vec0 root netem delay 100ms".split(), check=True)
for sent in range(100, 4000, 100):
    sock.sendall(frame(bytes(96)))
    time.sleep(0.05)
    left = unacknowledged(sock)
    assert 100 <= left <= sent
    if left < sent:
        break
assert left < sent
""",
    "data_lost_after_a_shutdown_is_no_end_of_file": """
Path("/sys/module/smbdirect/parameters/path_timeout").write_text("2")
sock = connected()
Path("/sys/module/smbdirect/parameters/path_timeout").write_text("0")
netem(100)
sock.sendall(frame(b"lost"))
sock.shutdown(socket.SHUT_WR)
with fails("ETIMEDOUT"):
    sock.recv(1)
""",
    "close_with_a_region_does_not_wait_for_a_dead_path": """
sock, region = clogged()
sock.close()
until(lambda: "the socket was closed while the peer could still reach" in failures())
""",
    "deregistering_can_be_killed_on_a_dead_path": """
sock, region = clogged()
with child(region.deregister) as pid:
    time.sleep(0.5)
    os.kill(pid, signal.SIGKILL)
until(lambda: "a process was killed while the peer could still reach" in failures())
""",
}


@pytest.fixture(scope="module", params=[
    pytest.param(driver, marks=pytest.mark.xdist_group(f"socket-outage-{driver}"))
    for driver in ("rxe", "siw")])
def guests(request):
    with lab.pair(lab.build(lab.kernel("fast")), driver=request.param) as (near, far):
        for guest in (near, far):
            guest.load("smbdirect_socket")
        near.run("echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_wmem")
        far.start(PYTHON, input=KEEPER).expect("listening")
        yield near, far


@pytest.mark.parametrize("case", CASES)
def test_socket_outage(guests, case):
    near, far = guests
    try:
        near.run(f"{PYTHON} {far.address}", 60, input=PRELUDE + CASES[case])
    finally:
        near.run("tc qdisc delete dev vec0 root")


ONE_THREAD = """
listener = fresh(); listener.bind((address(), 4451)); listener.listen()
near = fresh(); near.connect((address(), 4451))
own = Region(near, b"near" * 1000)
near.sendall(frame(own.descriptors))
clients = [listener.accept()[0]]
print("listening", flush=True)
Path("/sys/module/smbdirect/parameters/path_timeout").write_text("4")
clients.append(listener.accept()[0])
alive, dead = clients
poller, descriptors = select.epoll(), {sock: take(sock) for sock in clients}
netem(100)
buffers = {}
for sock in clients:
    poller.register(sock, select.EPOLLPRI)
    for cookie in range(32):
        buffers[sock, cookie] = start(sock, START_READ, cookie, bytes(4000), descriptors[sock])
failed, served = [], 0
while len(failed) < 32:
    poller.poll(60)
    for cookie, error in list(outcomes(alive)):
        assert not error and buffers[alive, cookie].value == b"near" * 1000
        buffers[alive, cookie] = start(alive, START_READ, cookie, bytes(4000), descriptors[alive])
        served += not failed
    failed += outcomes(dead)
Path("/sys/module/smbdirect/parameters/path_timeout").write_text("0")
assert served > 64 and sorted(failed) == [(cookie, errno.ETIMEDOUT) for cookie in range(32)]
assert not list(outcomes(dead))
"""


def test_one_thread_serves_others_while_a_client_is_dead(guests):
    near, far = guests
    server = near.start(f"{PYTHON} {near.address}", input=PRELUDE + ONE_THREAD)
    server.expect("listening")
    client = far.start(f"{PYTHON} {near.address}", input=PRELUDE + """
sock = fresh(); sock.connect((address(), 4451))
region = Region(sock, bytes(4000))
sock.sendall(frame(region.descriptors))
signal.pause()
""")
    try:
        server.wait()
    finally:
        near.run("tc qdisc delete dev vec0 root")
        client.stop()


PROBES = {
    # This kernel has its own rxe, which fails a repeated Read that an empty Write has followed.
    "does_not_spoil_a_read_that_has_to_be_repeated": """
sock.sendall(frame(b"lose your responses"))
while True:
    buffer = start(sock, START_READ, 1, bytes(4000), descriptors)
    if not events(sock, select.POLLPRI, 0.3):
        break
    assert list(outcomes(sock)) == [(1, 0)]
unacknowledged(sock)
assert events(sock, select.POLLPRI) and list(outcomes(sock)) == [(1, 0)]
assert buffer.value == b"read" * 1000
""",
    # rxe would hold a fenced probe back for that Read, which cannot pass it.
    "is_repeated_when_a_read_has_followed_it": """
netem(100)
sock.sendall(frame(b"lost, as is its probe"))
assert unacknowledged(sock)
buffer = start(sock, START_READ, 1, bytes(4000), descriptors)
time.sleep(0.2)
netem(0)
assert events(sock, select.POLLPRI) and list(outcomes(sock)) == [(1, 0)]
assert buffer.value == b"read" * 1000
""",
    "gets_its_turn_among_reads_that_overlap": """
subprocess.run("tc qdisc replace dev vec0 root netem delay 200ms".split(), check=True)
buffers = [start(sock, START_READ, 0, bytes(4000), descriptors)]
sock.sendall(frame(b"wants a probe"))
while unacknowledged(sock):
    assert len(buffers) < 60
    buffers.append(start(sock, START_READ, len(buffers), bytes(4000), descriptors))
    time.sleep(0.1)
ended = []
until(lambda: ended.extend(outcomes(sock)) or len(ended) == len(buffers))
assert not any(error for _, error in ended)
""",
}


@pytest.mark.parametrize("case", PROBES)
def test_a_probe(case):
    with lab.pair(lab.build(lab.kernel("fast"))) as (near, far):
        for guest in (near, far):
            guest.load("smbdirect_socket")
        far.start(PYTHON, input=PRELUDE + """
listener = fresh(); listener.bind(("", 4450)); listener.listen()
print("listening", flush=True)
sock = listener.accept()[0]
region = Region(sock, b"read" * 1000)
sock.sendall(frame(region.descriptors))
if take(sock) == b"lose your responses":
    netem(100)
    time.sleep(1.5)
    netem(0)
signal.pause()
""").expect("listening")
        near.run(f"{PYTHON} {far.address}", input=PRELUDE + """
sock = connected()
descriptors = take(sock)
""" + PROBES[case])
        far.check()


def test_a_qp_that_fails_between_frames_is_no_end_of_file():
    with lab.Guest(fault_rig.build()) as guest:
        guest.load("smbdirect_socket")
        inject = guest.build.module("smbdirect_faults_inject")
        guest.run(f"{PYTHON} {guest.address}", input=PRELUDE + f"""
client, server = pair()
server.sendall(frame(b"whole"))
assert take(client) == b"whole"
subprocess.run(["insmod", "{inject}", "flush=1"], check=True)
client.sendall(frame(b"its acknowledgement is spoilt"))
unacknowledged(client)
with fails("ECONNRESET"):
    client.recv(1)
""")
