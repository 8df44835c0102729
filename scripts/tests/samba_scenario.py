# SPDX-License-Identifier: GPL-2.0
"""The longer runs against smbd: make test-samba."""

import re
import tempfile

import pytest

import lab
from lab import debian, host, samba, smb
from test_samba import OPTIONS, advertising_follows_the_listener, exchange, samba_site
from test_trial import sent_by_rdma, walk

SUITES = ("read", "rw", "compound", "credits", "lock", "notify", "session", "connect", "create",
          "dir", "getinfo", "rename", "sharemode", "compound_find")
# Random reads and writes of odd sizes, each checked against what was written.
VERIFY = ("fio --name=verify --directory={} --size=8M --rw=randrw --bsrange=700-300k "
          "--bs_unaligned --verify=crc32c --verify_backlog=16 --verify_state_save=0")


def fsx(client, mount, options):
    """Debian has no package of fsx, but the source of OpenAFS carries it."""
    program = lab.CACHE / "fsx/fsx"
    with host.locked(program):
        if not program.exists():
            with tempfile.TemporaryDirectory() as folder:
                package = re.findall(r"openafs=\S+", debian.fetch_source("--list", "openafs"))[0]
                debian.fetch_source(package, f"{folder}/tree")
                # Linux wants each mapping to be shared or private.
                host.run("sed", "-i", "s/PROT_READ, MAP_FILE,/PROT_READ, MAP_SHARED,/",
                         f"{folder}/tree/src/tests/fsx.c")
                host.run("gcc", "-O2", "-w", "-include", "stdint.h", "-include", "time.h",
                         "-o", program, f"{folder}/tree/src/tests/fsx.c")
    # Without a cache, a mapping and a write do not see each other.
    unmapped = "-R -W" * ("cache=none" in options)
    assert "A-OK" in client.out(f"cd {mount}; {program} -q -c 50 -N 600 -l 2000000 -o 300000 "
                                f"-P /tmp {unmapped} fsx; rm fsx", 600)


@pytest.mark.parametrize("driver", ["rxe", "siw"])
@pytest.mark.parametrize("client", ["ours", "mainline"])
def test_every_pairing(client, driver):
    with samba_site(client, driver) as site:
        for options in OPTIONS:
            exchange(site, options, (0, 1, 1339, 4097, 9_437_201, 64 << 20))
            small = ",rsize=131072" * (options == "seal" and client == "mainline")
            with site.mounted(options + small) as mount:
                fsx(site.client, mount, options)
        site.assert_clean()


@pytest.mark.parametrize("driver", ["rxe", "siw"])
@pytest.mark.parametrize("client", ["ours", "mainline"])
def test_multichannel(client, driver):
    settings = ['interfaces = "192.0.2.2/24;capability=RDMA,capability=RSS,speed=10000000000"']
    with samba_site(client, driver, settings=settings) as site:
        with site.mounted("multichannel,max_channels=2,cache=none") as mount:
            lab.wait_for(lambda: len(smb.connections(site.server)) == 2, "a second channel")
            site.client.run(VERIFY.format(mount), 300)
            fsx(site.client, mount, "cache=none")
            assert all(int(one["rdma_read_bytes"]) for one in smb.connections(site.server))
            assert not site.client.out("ss -Htn dport = 445")


@pytest.mark.parametrize("suite, kernel", [("trixie", "fast"), (None, "lts"), (None, "checked")])
def test_other_servers(suite, kernel):
    with samba_site("ours", "rxe", kernel, suite=suite) as site:
        for options in OPTIONS:
            exchange(site, options, (0, 4097, 2_000_001))
        # Another release's smbd runs under its loader's name, by which doctor cannot know it.
        advertising_follows_the_listener(site, ask_doctor=not suite)


def start_by_the_drop_in(guest, suite):
    """Run its command as systemd would, with a script in the place of the unpacked smbd."""
    unit = (lab.ROOT / "scripts/systemd/smbd-rdma.conf").read_text().replace("\\\n", " ")
    line = re.search(r"^ExecStart=(.+)", unit, re.MULTILINE)[1].replace("$$", "$")
    guest.run(f"mkdir /tmp/bin; cd /tmp/bin; ln -s {guest.build.tool} .; cat >smbd; chmod +x smbd",
              input=f'#!/bin/sh\nexec {samba.command(guest, "smbd", suite=suite)} '
                    f'-l {samba.STATE} --debug-stdout "$@"\n')
    guest.start(f"PATH=/tmp/bin:$PATH; exec {line.replace('/usr/sbin', '/tmp/bin')}")
    lab.wait_for(lambda: guest.out("ss -Hltn sport = :139"), "smbd to listen")


@pytest.mark.parametrize("suite", [None, "trixie"])
def test_debian_s_smb_conf_leads_a_tcp_login_to_an_rdma_channel(suite):
    packaged = (samba.unpacked(suite) / "usr/share/samba/smb.conf").read_text()
    with samba_site("ours", "rxe", settings=[packaged], suite=suite) as site:
        site.daemon.stop()
        start_by_the_drop_in(site.server, suite)
        site.server.run(f"head -c 100000 /dev/urandom >{smb.SHARE}/file")
        site.client.load("smbdirect_socket")
        assert walk(site.client, server=site.server).startswith("64.0 KiB of file through")
        assert sent_by_rdma(site.server) > 65536


@pytest.mark.parametrize("suite", SUITES)
def test_smbtorture_agrees_with_tcp(suite):
    with samba_site("ours", "rxe") as site:
        samba.configure(site.client)
        site.client.load("smbdirect_socket")

        def results(rdma):
            site.server.run(f"rm -rf {smb.SHARE}/*")
            output = site.client.run(f"{samba.command(site.client, 'smbtorture', rdma)} "
                                     f"//{site.server.address}/share -U {smb.USER}%{smb.PASSWORD} "
                                     f"smb2.{suite}", 900, check=False).stdout
            return re.findall(r"^(success|failure|error|skip): (\S+)", output, re.MULTILINE)

        over_tcp = results(False)
        assert "role=server connects=0 " in site.server.out("cat /proc/net/smbdirect/totals")
        assert results(True) == over_tcp and "success" in dict(over_tcp)
        assert "role=server connects=0 " not in site.server.out("cat /proc/net/smbdirect/totals")
        print(f"{sum(kind == 'success' for kind, _ in over_tcp)} of {len(over_tcp)} pass both ways")
