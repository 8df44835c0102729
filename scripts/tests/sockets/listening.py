# SPDX-License-Identifier: GPL-2.0
"""A listener that serves TCP too: every client is seen, and RDMA never costs it TCP."""

import itertools
import select
import socket
import subprocess

from . import PORTS, SOL, TCP_LISTENER, address, events, fails, fresh, status, until


def attach_tcp(listener, host):
    with socket.socket() as tcp:
        tcp.bind((host, 0))
        listener.setsockopt(SOL, TCP_LISTENER, tcp.fileno())


def serving_both(host):
    """Return a listener, and its RDMA port."""
    listener, port = fresh(), next(PORTS)
    attach_tcp(listener, host)
    listener.bind((host, port))
    listener.listen()
    return listener, port


def assert_serves(listener, client, port):
    with client:
        until(lambda: not client.connect_ex((address(), port)))
        assert events(listener, select.POLLIN)
        listener.accept()[0].close()


def assert_serves_tcp(listener):
    assert_serves(listener, socket.socket(), listener.getsockname()[1])


def case_epoll_sees_every_client_whenever_it_was_asked():
    for trigger in (0, select.EPOLLET, select.EPOLLEXCLUSIVE):
        listener, port = fresh(), next(PORTS)
        pollers = []
        for step in (lambda: attach_tcp(listener, address()),
                     lambda: listener.bind((address(), port)), listener.listen, lambda: None):
            if not pollers or trigger != select.EPOLLEXCLUSIVE:
                pollers.append(select.epoll())
                pollers[-1].register(listener, select.EPOLLIN | trigger)
            step()
        for client, to in ((socket.socket(), listener.getsockname()[1]), (fresh(), port)):
            assert not any([poller.poll(0) for poller in pollers])
            client.connect((address(), to))
            for poller in pollers:
                assert poller.poll(20) == [(listener.fileno(), select.EPOLLIN)]
            listener.accept()


def case_a_taken_port_costs_only_rdma_and_only_while_it_is_taken():
    for host, rivals_host in itertools.product((address(), "0.0.0.0"), repeat=2):
        listener, port, rival = fresh(), next(PORTS), fresh()
        rival.bind((rivals_host, port))
        rival.listen()
        with fails("EADDRINUSE"), fresh() as without_tcp:
            without_tcp.bind((host, port))
            without_tcp.listen()
        attach_tcp(listener, host)
        listener.bind((host, port))
        listener.listen()
        assert_serves_tcp(listener)
        assert f"local={host}:{port} fabric=any error=-98 " in status("waiting")
        rival.close()
        assert_serves(listener, fresh(), port)
        assert f":{port} " not in status("waiting")
        listener.close()


def case_a_device_may_come_late_and_come_back():
    device = subprocess.getoutput("ls /sys/class/infiniband")
    delete = ["rdma", "link", "delete", device]
    add = ["rdma", "link", "add", device, "type", device[:-1], "netdev", "dummy0"]
    early = serving_both(address())
    subprocess.run(delete, check=True)
    try:
        listeners = [early, serving_both(address()), serving_both("0.0.0.0")]
        for listener, _ in listeners:
            assert_serves_tcp(listener)
    finally:
        subprocess.run(add, check=True)
    for listener, port in listeners:
        until(lambda: f":{port} " in status("listeners"))
        assert_serves(listener, fresh(), port)


def case_an_option_that_promises_security_is_refused():
    both = serving_both(address())[0]
    for sock in (fresh(), both):
        # TCP_MD5SIG, TCP_ULP, TCP_MD5SIG_EXT, and the TCP_AO_ options that set something.
        for option in (14, 31, 32, 38, 39, 40, 42):
            with fails("ENOPROTOOPT"):
                sock.setsockopt(socket.IPPROTO_TCP, option, b"tls".ljust(512, b"\0"))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
