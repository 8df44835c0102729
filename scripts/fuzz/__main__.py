# SPDX-License-Identifier: GPL-2.0
"""Fuzz the protocol rules. The corpus stays in the cache, so each run goes on from the last."""

import argparse
import subprocess
import sys

import lab

from . import HARNESSES, build, command


def main() -> int:
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("minutes", type=float, help="how long to run")
    parser.add_argument("target", choices=HARNESSES, help="what to fuzz")
    options = parser.parse_args()
    minutes, target = options.minutes, options.target
    if not 1 <= minutes * 60 < 2 ** 31:
        parser.error("the time must be at least a second, and finite")

    fuzzer, folder = build(target), lab.CACHE / "fuzz" / target
    status = subprocess.call(command(target, fuzzer, folder, "-print_final_stats=1",
                                     f"-max_total_time={round(minutes * 60)}"))
    print(f"The fuzzer failed. To replay an input that it saved: {fuzzer} {folder}/crash-..."
          if status else "The fuzzer found nothing.")
    return 1 if status else 0


if __name__ == "__main__":
    sys.exit(main())
