# SPDX-License-Identifier: GPL-2.0
"""The limits on incoming connections, and the allow list."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass

import pytest

import crowd
import lab
from bench.memory import usage
from crowd import LIMITS, MIB, REFUSED, budget, read, write
from diagnosis import apply, ctl, doctor, log_lines, only, records, response, stranger
from lab import smb

KERNEL = os.environ.get("SMBDIRECT_KERNEL", "fast")
PORT, PORT6, BACKLOG = 2000, 2006, 8
SITES = [pytest.param(site, id="-".join(site), marks=pytest.mark.xdist_group(f"admit{number}"))
         for number, site in enumerate([(KERNEL, "rxe"), (KERNEL, "siw"), ("lts", "rxe")])]
everywhere = pytest.mark.parametrize("hosts", SITES, indirect=True, scope="module")


@dataclass
class Site:
    client: lab.Guest
    server: lab.Guest
    ends: crowd.Ends
    others: list

    def dial(self, *sources, port=None):
        address = self.server.address6 if ":" in sources[0] else self.server.address
        return self.ends.connect(address, sources, port)

    def hang_up(self):
        self.ends.close()
        crowd.await_empty(self.server)

    def assert_refused(self, source, cause, words, port=None):
        before = crowd.refused(self.server)
        assert self.dial(source, port=port) == {REFUSED: 1}
        assert crowd.refused(self.server) == before + 1
        failure = records(self.server, "failures")[-1]
        assert (failure["role"], failure["cause"]) == ("server", cause)
        assert failure["peer"].rpartition(":")[0].strip("[]") == source
        assert words in failure["reason"]

    def follow_doctor(self, cause, source):
        finding, = (one for one in doctor(self.server)
                    if one["cause"] == cause and f" {source}:" in one["summary"])
        apply(self.server, finding["commands"])


@pytest.fixture(scope="module")
def hosts(request):
    kernel, driver = request.param
    with lab.pair(lab.build(lab.kernel(kernel)), driver=driver) as (client, server):
        ends = crowd.Ends(client)
        smb.Server(server)
        listeners = crowd.Ends(server)
        listeners.listen(server.address, PORT)
        listeners.listen(server.address6, PORT6)
        yield Site(client, server, ends, crowd.add_addresses(client, 20))


@pytest.fixture
def site(hosts):
    yield hosts
    for name in LIMITS:
        write(hosts.server, name, 0)
    write(hosts.server, "allow", "\n")
    hosts.hang_up()
    crowd.await_empty(hosts.client)


@everywhere
def test_admission_max_connections(site):
    one, two, three = site.others[:3]
    write(site.server, "max_connections", 2)
    assert site.dial(one) + site.dial(two, port=PORT) == {one: 1, two: 1}
    site.assert_refused(three, "max-connections", "max_connections is 2")
    site.assert_refused(site.client.address6, "max-connections", "max_connections is 2", PORT6)
    only(doctor(site.server), check="limits", level="warn")
    site.follow_doctor("max-connections", three)
    assert site.dial(three, three, three) == {three: 2, REFUSED: 1}

    write(site.server, "max_connections", 1)
    assert [conn["state"] for conn in records(site.server, "connections")] == ["connected"] * 4
    site.hang_up()
    assert site.dial(three, one) == {three: 1, REFUSED: 1}


@everywhere
def test_admission_max_connections_per_peer(site):
    one, two = site.others[:2]
    write(site.server, "max_connections_per_peer", 2)
    assert site.dial(one) + site.dial(one, port=PORT) == {one: 2}
    site.assert_refused(one, "max-connections-per-peer", "max_connections_per_peer is 2")
    assert site.dial(two, two, two) == {two: 2, REFUSED: 1}
    assert site.dial(*[site.client.address6] * 3, port=PORT6)[REFUSED] == 1
    assert {"connections": 6, "peers": 3}.items() <= budget(site.server).items()
    write(site.server, "max_connections_per_peer", 3)
    assert site.dial(one, one) == {one: 1, REFUSED: 1}


@everywhere
def test_admission_max_memory_keeps_room_for_a_newcomer(site):
    greedy, newcomer, *rest = site.others
    write(site.server, "max_memory", "16M")
    outcome = site.ends.connect(site.server.address, [greedy] * 30, at_once=8)
    assert set(outcome) == {greedy, REFUSED}
    site.dial(*[greedy] * 4)
    site.assert_refused(greedy, "max-memory", "max_memory is 16384 KiB")
    crowd.assert_newcomer_mounts(site.client, site.server, newcomer)

    assert REFUSED in site.ends.connect(site.server.address, rest, at_once=8)
    site.dial(*rest)
    assert 14 * MIB < budget(site.server)["memory"] <= 16 * MIB
    site.assert_refused(newcomer, "max-memory", "max_memory is 16384 KiB")
    site.follow_doctor("max-memory", newcomer)
    assert site.dial(newcomer) == {newcomer: 1}


@everywhere
def test_admission_counts_what_ksmbd_really_loses(site):
    site.dial(site.client.address)
    used, counted = usage(site.server)[0], budget(site.server)["memory"]
    assert site.dial(*site.others * 2) == Counter(site.others * 2)
    used, counted = usage(site.server)[0] - used, budget(site.server)["memory"] - counted
    print(f"each connection: {used // 40 >> 10} KiB used, {counted // 40 >> 10} KiB counted")
    assert used <= counted <= 1.5 * used
    now = budget(site.server)
    assert now["reserved"] == 0
    assert now["memory"] == sum(conn["memory"] for conn in records(site.server, "connections"))


@everywhere
def test_admission_stops_when_the_host_is_short(site):
    with crowd.leaving(site.server, 32 * MIB):
        site.assert_refused(site.client.address, "low-memory", "KiB are available")
    assert site.dial(site.client.address) == {site.client.address: 1}


@everywhere
def test_admission_backlog_keeps_places_for_others(site):
    greedy, *rest = site.others
    assert site.dial(*[greedy] * BACKLOG, port=PORT) == {greedy: BACKLOG}
    site.assert_refused(greedy, "backlog", f"backlog is {BACKLOG}", PORT)
    assert site.dial(*rest, port=PORT) == Counter(rest[:BACKLOG] + [REFUSED] * len(rest[BACKLOG:]))


@everywhere
def test_admission_client_always_learns_that_it_was_refused(site):
    write(site.server, "allow", "::1")
    assert site.dial(*site.others * 5) == {REFUSED: 100}
    assert {one["cause"] for one in records(site.client, "failures")} == {"refused"}


@everywhere
def test_admission_allow(site):
    ten, eleven, twelve, six = *site.others[:3], site.client.address6
    for allow, admitted in {
            "192.0.2.10": [ten],
            "192.0.2.11/31, 2001:DB8::/127\r\n": [ten, eleven, six],
            "192.0.2.12/30,2001:db8::2/127": [twelve],
            "::ffff:192.0.2.11": [eleven],
            "0.0.0.0/0": [ten, eleven, twelve],
            "::/0": [six],
            "\n": [ten, eleven, twelve, six]}.items():
        write(site.server, "allow", allow)
        outcome = site.dial(ten, eleven, twelve) + site.dial(six, port=PORT6)
        assert outcome == Counter(admitted + [REFUSED] * (4 - len(admitted))), allow

    write(site.server, "allow", "198.51.100.0/24")
    site.assert_refused(six, "not-allowed", "allow", PORT6)
    assert smb.mount(site.client, site.server.address, check=False).returncode
    site.follow_doctor("not-allowed", site.client.address)
    with smb.mounted(site.client, site.server.address) as path:
        write(site.server, "allow", "198.51.100.0/24")
        crowd.assert_writable(site.client, path)
    assert "198.51.100.0/24" in ctl(site.server, "status").stdout


@everywhere
def test_admission_refuses_before_any_queue(site):
    def newest_cq():
        """The RDMA core numbers them in turn."""
        return max(cq["cqn"] for cq in json.loads(site.server.out("rdma -j resource show cq")))

    source = site.client.address
    site.dial(source)
    before = newest_cq()
    for name, value, default in (*((name, 1, 0) for name in LIMITS), ("allow", "::1", "\n")):
        write(site.server, name, value)
        assert site.dial(source) == {REFUSED: 1}
        write(site.server, name, default)
    site.dial(source)
    assert newest_cq() == before + 1


@pytest.fixture(scope="module")
def build():
    return lab.build(lab.kernel(KERNEL))


def test_admission_refusals_flood_neither_log_nor_record(build):
    with lab.pair(build) as (client, server):
        ends = crowd.Ends(client)
        first, *others = crowd.add_addresses(client, 41)
        server.load("smbdirect", max_connections_per_peer=1, allow=f"{client.address},{first}")
        smb.Server(server)
        assert smb.mount(server, "198.51.100.1", check=False).returncode
        stranger(client, "dial", server.address, server.port, response()[:4]).wait()
        lab.wait_for(lambda: len(records(server, "failures")) == 2, "the stranger's failure")

        assert ends.connect(server.address, [first] * 101) == {first: 1, REFUSED: 100}
        assert only(records(server, "failures"), cause="max-connections-per-peer")["count"] == 100
        assert sum("max_connections_per_peer is 1" in line for line in log_lines(server)) == 1
        assert ends.connect(server.address, others * 2) == {REFUSED: 80}
        assert crowd.refused(server) == 180
        causes = {"no-route": 1, "protocol": 1, "max-connections-per-peer": 1, "not-allowed": 8}
        assert Counter(one["cause"] for one in records(server, "failures")) == causes
        assert sum(" refused " in line for line in log_lines(server)) <= 20

        # The log still has room for what matters.
        assert smb.mount(server, "203.0.113.1", check=False).returncode
        assert "203.0.113.1" in log_lines(server)[-1]
        shown = ctl(server, "status").stdout
        assert all(cause in shown for cause in causes)
        assert "100 times" in only(doctor(server), cause="max-connections-per-peer")["summary"]


GOOD = {
    "max_connections": {"7": 7, " +12 \r\n": 12, "010\n": 10, "2147483647": 2**31 - 1},
    "max_connections_per_peer": {"3\n": 3},
    "max_memory": {"4096": 4096, "64k": 64 << 10, "512M\n": 512 << 20, " 2 GiB\r\n": 2 << 30,
                   "100mb": 100 << 20, "1T": 1 << 40, "5 B": 5},
    "allow": {"192.0.2.1\n": "192.0.2.1", "10.1.2.3/8,": "10.0.0.0/8", " \r\n": "",
              " 10.0.0.0/8 ,\t2001:0DB8:0::/32\r\nfe80::1/128\r\n":
              "10.0.0.0/8,2001:db8::/32,fe80::1",
              "::ffff:10.0.0.0/104": "10.0.0.0/8", "0.0.0.0/0 ::/0": "0.0.0.0/0,::/0"},
}
BAD = {
    "max_connections": {"-1": "negative", "\n": "whole number", "1,000": "whole number",
                        "1k": "whole number", "2147483648": "too large", "9" * 99: "too long"},
    "max_connections_per_peer": {"many": "whole number", "1 2": "whole number"},
    "max_memory": {"1.5G": "whole number", "G": "whole number", "12X": "K, M, G", "50%": "bytes",
                   "0x10": "bytes", "16777216T": "too large", "9" * 20: "too large"},
    "allow": {"10.0.0.1,10.0.0.256": '"10.0.0.256" is not', "10.0.0.0/33": "prefix length",
              "::/129": "prefix length", "10.0.0.0/": "prefix length", "/8": "is not",
              "10.0.0.0/255.0.0.0": "prefix length", "10.1/16": "is not", "host": "is not",
              "10.0.0.1:445": "is not", "10.0.0.1;10.0.0.2": "is not", "fe80::1%eth0": "is not",
              ",": "no address", "::ffff:10.0.0.0/8": "IPv4-mapped", "1" * 99: "too long",
              "::1," * 257: "256 entries", "2001:db8:1:2:3:4:5:6," * 250: "4000 characters"},
}


def test_admission_parameters_as_people_type_them(build):
    with lab.Guest(build, None) as guest:
        guest.load("smbdirect")
        total = crowd.meminfo(guest, "MemTotal")
        defaults = dict(zip(LIMITS, (total >> 20, total >> 21, total * 2 // 3)), allow="")
        assert defaults.items() <= budget(guest).items()

        for name in GOOD:
            for typed, value in GOOD[name].items():
                write(guest, name, typed)
                assert read(guest, name) == str(value), typed
            for typed, words in BAD[name].items():
                assert "Invalid argument" in write(guest, name, typed, check=False).stderr, typed
                assert re.match(f"smbdirect: {name} is unchanged: .*{words}", log_lines(guest)[-1])
                assert read(guest, name) == str(value), typed
            write(guest, name, "\n" if name == "allow" else 0)
        assert defaults.items() <= budget(guest).items()

        guest.unload("smbdirect")
        with pytest.raises(lab.GuestError, match="Invalid param"):
            guest.load("smbdirect", allow="10.0.0.1,nonsense")
