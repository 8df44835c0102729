# SPDX-License-Identifier: GPL-2.0
"""After a reconnect, cifs sends no handle from before it, and calls on a hard mount succeed."""

import pytest

import lab
from lab import smb

# With no oplock and no cache, every call has to ask the server.
UNCACHED = "nolease,actimeo=0,cifsacl"


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=pytest.mark.xdist_group(f"handles-{name}"))
    for name in ("fast", "lts")])
def ksmbd(request):
    with lab.Guest(lab.build(lab.kernel(request.param))) as guest:
        guest.load("cifs")
        server = smb.Server(guest, ["server multi channel support = yes"])
        yield server
        server.stop()
        guest.assert_clean()


def start(guest, case, address, options):
    return guest.start(
        f"PYTHONPATH={lab.ROOT}/scripts/tests exec python3 -m reconnects {case} {smb.SHARE} "
        f"'mount.cifs //{address}/share /mnt/reconnects "
        f"-o hard,user={smb.USER},pass={smb.PASSWORD},{options}'", interactive=True)


@pytest.mark.parametrize("case, options", [
    ("every_request", UNCACHED), ("twice", UNCACHED), ("unlock_often", UNCACHED),
    ("before_relock", UNCACHED), ("oplock_won", "cache=strict"), ("pieces", "cache=strict"),
    ("idle_files", "cache=strict"), ("replaced_file", "nolease"),
    ("cached_writes", "cache=strict"), ("late_size", UNCACHED),
    ("late_size", f"{UNCACHED},cache=none"), ("rival_session", UNCACHED)])
def test_hard_mount_outlives_a_cut(ksmbd, case, options):
    """A relay sees each handle, so this is over TCP."""
    assert start(ksmbd.guest, case, "127.0.0.1", options).wait(300).stdout == ""


def test_what_a_lease_caches_is_right_after_a_cut_or_a_stall():
    with lab.Guest(lab.build(lab.kernel("fast"))) as guest:
        guest.load("cifs")
        smb.Server(guest, ["smb2 leases = yes"])
        for case in "lease_won", "one_open_lost", "leased_open":
            assert start(guest, case, "127.0.0.1", "cache=strict").wait().stdout == ""


@pytest.mark.parametrize("when, options", [
    ("after", "rdma"), ("during", "rdma,seal"), ("during", "rdma,multichannel,max_channels=2")])
def test_calls_reach_their_own_files_when_the_server_restarts(ksmbd, when, options):
    guest = ksmbd.guest
    program = start(guest, "restart", guest.address, f"{UNCACHED},{options}")
    program.expect("opened")
    # Built without DFS, as here, 6.12's cifs adds its channels only in a reconnect.
    if "multichannel" in options and guest.kernel.name != "lts":
        assert len(smb.connections(guest)) == 4
    ksmbd.stop()
    # As a reboot does, this starts the server's IDs again.
    guest.unload("ksmbd")
    if when == "during":
        program.write("\n")
        program.expect("begun")
    ksmbd.start()
    if when == "after":
        program.write("others first\n")
    assert program.wait().stdout == ""


def test_reader_that_waits_for_the_server_can_be_killed(ksmbd):
    guest = ksmbd.guest
    guest.run(f"truncate -s 1G {smb.SHARE}/large")
    with smb.mounted(guest, guest.address, "hard") as mount:
        reader = guest.start(f"while dd if={mount}/large of=/dev/null bs=16M iflag=direct; "
                             "do :; done")
        lab.wait_for(lambda: smb.total(guest, "registrations"), "the reads to begin")
        ksmbd.stop()
        lab.wait_for(lambda: not smb.connections(guest), "the connection to go")
        assert reader.running
        reader.stop("KILL")
        lab.wait_for(lambda: guest.run("pgrep -x -r D,R,S dd", check=False).returncode, "dd to end")
        ksmbd.start()
