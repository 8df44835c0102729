# SPDX-License-Identifier: GPL-2.0
"""The client and the server that the manual shows, between two guests."""

import pytest

import lab

SESSIONS = 4
ECHO_MAX = 256


@pytest.mark.parametrize("driver", ["rxe", "siw"])
def test_example_client_hears_its_echo(driver):
    build = lab.build(lab.kernel("fast"), "Documentation/examples")
    insmod = f"insmod {build.module('smbdirect_echo')}"
    with lab.pair(build, driver=driver) as (client, server):
        client.load("smbdirect")
        server.load("smbdirect")
        server.run(insmod)

        def ask(text):
            client.run(f"{insmod} server={server.address} text={text} && rmmod smbdirect_echo")

        # The text is in no message, so only an RDMA Read and Write can bring it back.
        # The last client is served only if a callback told the server that another had left.
        for number in range(SESSIONS + 1):
            ask(f"marco{number}")
            assert f"the server said: marco{number}\n" in client.run("dmesg").stdout

        # The server hangs up, which siw can report as a fatal error of the QP.
        hung_up = "Connection reset" + "|Input/output error" * (driver == "siw")
        with pytest.raises(lab.GuestError, match=hung_up):
            ask("x" * (ECHO_MAX + 1))
        ask("x" * ECHO_MAX)

        server.run("rmmod smbdirect_echo")
        client.assert_clean()
        server.assert_clean()
