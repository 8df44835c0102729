# SPDX-License-Identifier: GPL-2.0
"""What an operation asks of the model card. These do not depend on the host's speed."""

import time

import lab
from lab import card

from . import plan
from .rig import Rig, booted

SECONDS = 0.2
IDLE_SECONDS = 15


def per_operation(rig: Rig) -> dict[str, float]:
    """With one operation in flight, so that none shares a doorbell or an interrupt."""
    read = rig.measure(plan.WORKLOADS["write-4k-1"], SECONDS)
    sends = sum(read[f"{end}_{kind}"] for end in ("client", "server")
                for kind in ("send", "send_inv"))
    return {"client-doorbells": read["client_send_doorbells"],
            "server-doorbells": read["server_send_doorbells"],
            "client-interrupts": read["client_interrupts"],
            "server-interrupts": read["server_interrupts"],
            "inline": 100 * (read["client_inlined"] + read["server_inlined"]) / sends}


def mrs_after_idling(rig: Rig) -> int:
    """Count the MRs that the firmware makes for a second burst."""
    burst = f"run {round(SECONDS * 1000)}"
    rig.command(*rig.opening(plan.WORKLOADS["write-4k-32"]), burst)
    time.sleep(IDLE_SECONDS)
    card.counts(rig.client, clear=True)
    rig.command(burst, "close")
    return card.counts(rig.client)["alloc_mr"]["client"]


def measure(modules: lab.Build, contenders: list[str],
            before: lab.Build | None = None) -> dict[str, dict[str, float]]:
    figures: dict[str, dict[str, float]] = {}
    with booted(modules, plan.SETUPS["counts"], before) as rig:
        for contender in contenders:
            rig.use(contender)
            for name, value in (per_operation(rig) | {"mrs": mrs_after_idling(rig)}).items():
                figures.setdefault(name, {})[contender] = value
    return figures
