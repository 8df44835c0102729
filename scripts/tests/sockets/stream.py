# SPDX-License-Identifier: GPL-2.0
"""It behaves as a TCP socket does."""

import fcntl
import os
import select
import signal
import socket
import struct
import subprocess
import termios
import threading

from . import (PORTS, SOL, TCP_LISTENER, address, child, events, fails, frame, fresh, listening,
               pair, status, take, until)


def fill(sock):
    """Write until the peer, which does not read, takes no more. Return how many bytes."""
    sock.setblocking(False)
    stream, sent = frame(bytes(60000)), 0
    while events(sock, select.POLLOUT, 1):
        sent += sock.send(stream[sent % len(stream):])
    with fails("EAGAIN"):
        sock.send(stream[sent % len(stream):])
    return sent


def case_frames_may_be_cut_anywhere():
    client, server = pair()
    messages = [os.urandom(size) for size in (1, 3, 8112, 8113, 65533, 300001, 2)]
    stream = b"".join(map(frame, messages))

    def write():
        at = 0
        for step in (1, 1, 1, 1, 2, 5, 7, 9000, 70000, len(stream)):
            client.sendall(stream[at:at + step])
            at += step
    with child(write):
        assert server.recv(3, socket.MSG_PEEK) == bytes(3)
        assert [take(server) for _ in messages] == messages
    assert f" recv_messages={len(messages)} " in status("connections")


def case_a_frame_that_cannot_be_sent_ends_the_connection():
    for prefix in (bytes(4), b"\1\0\0\0"):
        client, server = pair()
        with fails("EMSGSIZE"):
            client.send(prefix)
        assert events(server, select.POLLIN) & select.POLLHUP
    until(lambda: "a frame of 16777216 bytes" in status("failures"))


def case_only_the_last_close_ends_it():
    client, server = pair()
    here, there = socket.socketpair()

    def heir():
        server.close()
        passed = socket.socket(fileno=socket.recv_fds(there, 1, 1)[1][0])
        assert passed.recv(5, socket.MSG_WAITALL) == b"lfway"
        passed.sendall(frame(b"last words" * 30000))
    with child(heir):
        client.sendall(frame(b"halfway"))
        copy = server.dup()
        server.close()
        assert copy.recv(6, socket.MSG_WAITALL) == frame(b"halfway")[:6]
        socket.send_fds(here, [b"x"], [copy.fileno()])
        copy.close()
        assert take(client) == b"last words" * 30000
    assert take(client) is None
    with fails("EPIPE"):
        client.send(frame(b"x"))


def case_readiness_is_true():
    with listening() as listener:
        listener.setblocking(False)
        with fails("EAGAIN"):
            listener.accept()
        client = fresh()
        client.setblocking(False)
        with fails("EINPROGRESS"):
            client.connect(listener.getsockname())
        assert events(listener, select.POLLIN) and events(client, select.POLLOUT) == select.POLLOUT
        server, peer = listener.accept()
    assert peer == client.getsockname() == server.getpeername()
    assert not events(server, select.POLLIN, 0)
    edges = select.epoll()
    edges.register(client, select.EPOLLOUT | select.EPOLLET)
    left = fill(client)
    assert struct.unpack("i", fcntl.ioctl(client, termios.TIOCOUTQ, bytes(4)))[0] > 0
    assert not edges.poll(0)
    for _ in range(left // 60004):
        assert events(server, select.POLLIN) == select.POLLIN and len(take(server)) == 60000
    assert edges.poll(60)
    client.close()
    assert events(server, select.POLLRDHUP) & select.POLLRDHUP


def case_a_refused_connect_reports_why():
    client = fresh()
    with fails("ECONNREFUSED"):
        client.connect((address(), next(PORTS)))
    with listening() as listener:
        client.connect(listener.getsockname())
        with fails("EADDRINUSE"), fresh() as rival:
            rival.bind(listener.getsockname())
            rival.listen()
    with fails("EOPNOTSUPP", "ENOTSUP"), fresh() as confined:
        confined.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        confined.listen()


def case_time_outs_and_signals_end_a_wait():
    client, server = pair()
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        client.setsockopt(socket.SOL_SOCKET, option, struct.pack("2l", 0, 200000))
    with fails("EAGAIN"):
        client.recv(1)
    with fails("EAGAIN"):
        client.sendall(frame(bytes(60000)) * 200)

    def interrupt(*_):
        raise InterruptedError(4, "a signal")
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    with fails("EINTR"), listening() as listener:
        listener.accept()
    assert take(server) == bytes(60000)


def case_one_frame_spans_send_and_sendfile():
    client, server = pair()
    data = os.urandom(200000)
    with open("/tmp/sent", "w+b") as file:
        file.write(data)
        file.seek(0)
        with child(lambda: client.send(frame(b"head" + data)[:8], socket.MSG_MORE) and
                   client.sendfile(file)):
            assert take(server) == b"head" + data


def case_shutdown_lets_what_was_sent_leave():
    client, server = pair()
    whole = fill(client) // 60004
    client.shutdown(socket.SHUT_WR)
    assert [len(take(server)) for _ in range(whole)] == [60000] * whole
    client.setblocking(True)
    assert take(server) is None and take(client) is None


def case_an_end_that_is_not_reading_can_write():
    client, server = pair()
    stream = frame(bytes(60000)) * 100
    talker = threading.Thread(target=server.sendall, args=(stream,), daemon=True)
    talker.start()
    until(lambda: " recv_credits=0 " in status("connections"))
    reader = threading.Thread(target=lambda: [take(server) for _ in range(100)], daemon=True)
    reader.start()
    client.settimeout(60)
    client.sendall(stream)
    reader.join()
    client.settimeout(None)
    assert [len(take(client)) for _ in range(100)] == [60000] * 100
    talker.join()


def case_a_write_to_a_peer_that_has_closed_fails():
    """The peer's own data is still unsent, so its connection has not ended by itself."""
    client, server = pair()
    fill(client)
    client.close()
    server.settimeout(20)
    with fails("EPIPE", "ECONNRESET"):
        while True:
            server.sendall(frame(bytes(60000)))


def case_two_ends_that_have_closed_do_not_wait_for_each_other():
    until(lambda: not status("connections"))
    ends = pair()
    for end in ends:
        fill(end)
    for end in ends:
        end.close()
    until(lambda: not status("connections"))


def case_the_output_queue_empties_once_the_peer_has_it():
    client, server = pair()
    client.sendall(frame(bytes(100000)) + frame(b"unfinished")[:7])
    until(lambda: fcntl.ioctl(client, termios.TIOCOUTQ, bytes(4)) == struct.pack("i", 7))


def case_one_listener_serves_tcp_too():
    port = next(PORTS)
    with socket.socket(socket.AF_INET6) as tcp, fresh(socket.AF_INET6) as listener:
        tcp.bind(("::", port))
        listener.setsockopt(SOL, TCP_LISTENER, tcp.fileno())
        listener.bind(("::", port + 30000))
        listener.listen()
        for client, to in ((socket.socket(), port), (fresh(), port + 30000)):
            client.connect((address(), to))
            assert events(listener, select.POLLIN)
            server, peer = listener.accept()
            assert peer[:2] == (f"::ffff:{address()}", client.getsockname()[1])
            assert server.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == (client.proto or 6)
            client.sendall(frame(b"either"))
            assert take(server) == b"either"


def case_a_removed_device_wakes_everyone():
    driver = subprocess.getoutput("ls /sys/class/infiniband")
    client, server = pair()
    fill(client)

    def read():
        with fails("ENODEV", "ECONNRESET", "EIO"):
            while take(client) is not None:
                pass
            raise ConnectionResetError(104, "the peer was the first to go")
    client.setblocking(True)
    with child(read):
        subprocess.run(["rdma", "link", "delete", driver], check=True)
    assert events(server, select.POLLOUT)
    subprocess.run(["rdma", "link", "add", driver, "type", driver[:-1], "netdev", "dummy0"],
                   check=True)


def case_a_namespace_ends_with_its_sockets():
    if "siw" not in subprocess.getoutput("ls /sys/class/infiniband"):
        script = ("ip link add in up type dummy; ip address add 198.51.100.1/24 dev in; "
                  "ip link set lo up; rdma link add siw9 type siw netdev in; "
                  "python3 -m sockets 198.51.100.1 stream.only_the_last_close_ends_it")
        subprocess.run(["unshare", "-n", "sh", "-ec", script], check=True)
        until(lambda: "siw9" not in os.listdir("/sys/class/infiniband"))
    with listening() as listener:
        outsider = f"from sockets import *; fresh().connect({listener.getsockname()})"
        assert subprocess.run(["unshare", "-n", "python3", "-c", outsider],
                              capture_output=True).stderr.count(b"OSError")
