# SPDX-License-Identifier: GPL-2.0
"""The counts and switches of the model card, in a guest whose driver is "card"."""

from .guests import Guest

COUNTS = "/sys/kernel/debug/model_card"
# The end that connected, the one that accepted, and what belongs to neither.
ENDS = ("client", "server", "other")

Counts = dict[str, dict[str, int]]  # by name, then by end


def parse(text: str) -> Counts:
    rows = map(str.split, text.splitlines()[1:])
    return {name: dict(zip(ENDS, map(int, values))) for name, *values in rows}


def counts(guest: Guest, clear: bool = False) -> Counts:
    """Return what the guest's cards have done since the counts were last cleared."""
    return parse(guest.out(f"cat {COUNTS}" + f"; echo >{COUNTS}" * clear))


def switch(guest: Guest, **parameters: int) -> None:
    """Set parameters of the module: ack_us, command_us, roomy or unplugged."""
    guest.run("; ".join(f"echo {value:d} >/sys/module/model_card/parameters/{name}"
                        for name, value in parameters.items()))
