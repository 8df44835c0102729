# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl doctor: check each link of the chain, and say how to mend it."""

from argparse import Namespace
from dataclasses import asdict

from . import FAILED, OK, causes, fabric, limits, modules, server
from .host import Host
from .text import emit


def run(args: Namespace) -> int:
    host = Host()
    findings = [*fabric.check(host), *modules.check(host), *server.check(host),
                *limits.check(host), *causes.check(host, args.since * 60)]
    failed, warned = (sum(finding.level == level for finding in findings)
                      for level in ("fail", "warn"))
    if args.json:
        emit({"ok": not failed, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            print("\n".join(finding.lines()))
        print(f"\n{failed} failed, {warned} to look at." if failed or warned else "\nAll is well.")
    return FAILED if failed else OK
