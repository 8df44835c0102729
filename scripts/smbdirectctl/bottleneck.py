# SPDX-License-Identifier: GPL-2.0
"""What holds a connection back, from how its counters moved between two looks."""

from . import counters
from .proc import Record

# A wait is the limit if it takes this fraction of the time.
MOSTLY = 0.4
LONG_PATH_US = 2000
# A used-up window opens again within a round trip or two, and the scheduler's delays.
PEER_READS_WITHIN_US = 10000

WORDS = {
    "idle": "nothing is moving",
    "loss": "packets are lost, and the device retransmits them: check the MTU and flow control",
    "congestion": "switches mark packets as congested, and the sender slows down",
    "reader": "this host reads more slowly than messages arrive: look at its disks and CPU, "
              "and at the process that holds the connection",
    "peer-reader": "the peer reads slowly, and holds credits back: look at its disks and CPU",
    "delay": "the round trip takes {ms:.0f} ms: keep more I/O in flight, or raise the module "
             "parameters credits or message_size at both ends",
    "credits": "the sender waits for credits: raise the module parameter credits at both ends",
    "regions": "all memory regions are in use",
    "device": "the send queue is full: the device or the link is at its limit",
    "none": "not in SMB Direct: look at the program, the disks and the CPU",
}


def find(conn: Record, before: Record, ports: list[tuple[Record, Record]]) -> str:
    """Return a key of WORDS. The ports are its device's, now and before."""
    def rise(key: str) -> int:
        return int(conn[key] - before.get(key, 0))

    def waits_for(what: str) -> bool:
        return rise(f"{what}_wait_us") >= MOSTLY * 1000 * max(rise("age_ms"), 1)

    round_trip = conn["round_trip_us"]
    if not (rise("total_sent_bytes") or rise("total_recv_bytes") or
            any(map(waits_for, ("reader", "unread", "credit", "region", "queue")))):
        return "idle"
    for kind in counters.KINDS:
        if any(counters.risen(now["counters"], then["counters"], kind) for now, then in ports):
            return kind
    # A socket takes messages from the transport, and holds them for its process.
    if waits_for("reader") or waits_for("unread"):
        return "reader"
    if waits_for("credit"):
        each_stall = rise("credit_wait_us") / max(rise("credit_stalls"), 1)
        if each_stall > 2 * round_trip + PEER_READS_WITHIN_US:
            return "peer-reader"
        return "delay" if round_trip >= LONG_PATH_US else "credits"
    if waits_for("region"):
        return "regions"
    if round_trip >= LONG_PATH_US:
        return "delay"
    return "device" if waits_for("queue") else "none"


def words(conn: Record) -> str:
    return WORDS[conn["bottleneck"]].format(ms=conn["round_trip_us"] / 1000)
