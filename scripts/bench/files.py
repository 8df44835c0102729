# SPDX-License-Identifier: GPL-2.0
"""fio through cifs and ksmbd or smbd, with the share in memory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import lab
from lab import card, samba, smb

from .plan import FILE_LOADS, MESSAGES, OURS, SAMBA, SAMBA_TCP, TCP, FileLoad, Setup
from .rig import Sample, prepare_link

FILE_MIB = 32
SMALL_FILES = [f"small.{job}.{number}" for job in range(16) for number in range(4)]
# Direct I/O and no leases, or the client would answer from its caches.
MOUNT_OPTIONS = f"user={smb.USER},pass={smb.PASSWORD},nosharesock,nolease"
FIO = ("fio --output-format=json --thread --group_reporting --ioengine=psync --direct=1 "
       "--time_based --max-jobs=16 --clocksource=clock_gettime --gtod_reduce=1 --disk_util=0")
# ksmbd allocates this much for each compound. Its default takes vmalloc, which is so slow
# in UML that nothing else would show.
SERVER_SETTINGS = ["smb2 max trans = 64K"]


def folder(protection: str) -> str:
    return f"/mnt/{protection or 'plain'}"


@contextmanager
def serving(modules: lab.Build, setup: Setup, contender: str,
            protections: set[str]) -> Iterator[lab.Guest]:
    """Boot a guest that mounts its own share over the contender: plain, and in each other way."""
    ours = contender in (OURS, SAMBA) or setup.driver == "card"
    with lab.Guest(modules if ours else modules.kernel, setup.driver, mtu=setup.mtu,
                   name=contender) as guest:
        prepare_link(guest, setup)
        if contender in (SAMBA, SAMBA_TCP):
            samba.Server(guest, rdma=contender == SAMBA)
        else:
            smb.Server(guest, SERVER_SETTINGS)
        guest.load("cifs")
        if contender == MESSAGES:
            smb.keep_to_messages(guest)
        guest.run(f"cd {smb.SHARE}; head -c {FILE_MIB}M /dev/zero >data; "
                  f"head -c 2K data | tee {' '.join(SMALL_FILES)}")
        for protection in sorted({"", *protections}):
            rdma = contender not in (TCP, SAMBA_TCP)
            options = MOUNT_OPTIONS + f",{protection}" * bool(protection) + ",rdma" * rdma
            guest.run(f"mkdir {folder(protection)}; "
                      f"mount.cifs //{guest.address}/share {folder(protection)} -o {options}")
        # The first run reads fio from the host and starts the kernel's workers.
        measure(guest, FILE_LOADS["randread-16"], 0.1)
        yield guest


def measure(guest: lab.Guest, load: FileLoad, seconds: float) -> Sample:
    options = load.options.split()
    if "filename_format" not in load.options:
        options += ["filename=data", f"size={FILE_MIB}m"]
    if guest.driver == "card":
        card.counts(guest, clear=True)
    output = guest.run(
        f"{FIO} --runtime={round(seconds * 1000)}ms -",
        input="\n".join(["[load]", f"directory={folder(load.protection)}", *options, ""])).stdout
    job, = json.loads(output[output.index("{"):])["jobs"]
    if job["error"]:
        raise lab.LabError(f"fio failed with error {job['error']}: {load.title}")
    sample = {"rate": job["read"]["iops"] + job["write"]["iops"]}
    if guest.driver == "card":
        counts = card.counts(guest)
        sends = sum(counts[kind][end] for kind in ("send", "send_inv")
                    for end in ("client", "server"))
        sample["sends"] = sends / (job["read"]["total_ios"] + job["write"]["total_ios"])
    return sample
