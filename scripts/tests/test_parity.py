# SPDX-License-Identifier: GPL-2.0
"""Under the same fault, a mount over RDMA keeps whatever a mount over TCP keeps."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import parity
from parity import (Case, both_ways, channel_cut, client_frozen, outage, server_frozen,
                    short_memory)

pytestmark = pytest.mark.xdist_group("parity")

AT_ONCE = 6     # pairs of guests, which mostly wait
MIXED = "48 65536 0"
LARGE = "2 8000000 0.1"
CASES = [Case("ksmbd", outage, 20), Case("smbd", both_ways, 2, options="seal", load=MIXED)]
if os.environ.get("SMBDIRECT_SLOW"):
    CASES = [case for server in ("ksmbd", "smbd") for case in (
        Case(server, outage, 100),
        *(Case(server, fault, 45, driver) for driver in ("rxe", "siw")
          for fault in (outage, client_frozen, server_frozen, channel_cut)),
        *(Case(server, fault, 45, path_timeout="60") for fault in (outage, client_frozen)),
        *(Case(server, fault, seconds) for seconds in (20, 5)
          for fault in (outage, client_frozen, server_frozen)),
        Case(server, short_memory, 5, load=LARGE),
        *(Case(server, both_ways, 10, options=options, load=MIXED) for options in ("sign", "seal")),
    )]


@pytest.fixture(scope="module")
def outcomes(request):
    """Begin all the cases that were selected."""
    chosen = [item.callspec.params["case"] for item in request.session.items
              if item.module is request.module]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {case: pool.submit(parity.run, case) for case in chosen}


def may_end_connection(case):
    """RDMA gives up a busy connection after path_timeout, so that I/O can take another path."""
    return (case.fault in (outage, client_frozen) and not case.path_timeout
            and case.seconds > {"rxe": 10, "siw": 22}[case.driver])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_rdma_is_no_worse_than_tcp(outcomes, case):
    seen = outcomes[case].result()
    for name, results in seen.items():
        print(name, {key: value for key, value in results.items()
                     if value != parity.GOOD[key]} or "lost nothing")
    if may_end_connection(case):
        # The server then drops its locks, until the client is back to take them again.
        del seen["rdma-busy"]["lock during"]
    assert not {(use, key): value for use in ("idle", "busy")
                for key, value in seen[f"rdma-{use}"].items()
                if value not in (parity.GOOD[key], seen[f"tcp-{use}"].get(key))}
    assert [seen[f"rdma-{use}"]["lease"] for use in ("idle", "busy")] == ["broken"] * 2
    # A fault that stopped both for good would compare nothing.
    assert all("data" in results for results in seen.values())
