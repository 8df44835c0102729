# SPDX-License-Identifier: GPL-2.0
"""The build of smbdirect.ko that has the seam in it, and the suites that drive it."""

import os

import lab

KERNEL = os.environ.get("SMBDIRECT_KERNEL", "checked")
FOLDER = lab.ROOT / "kunit/faults"
SUITES = "smbdirect_faults_kunit"
ECHO = "smbdirect_faults_echo"
# pernet.c keeps the latest failures, which outlive their connections on purpose.
REDIRECTED = [path.relative_to(lab.ROOT).with_suffix(".o")
              for storey in ("core", "data", "setup")
              for path in sorted(lab.ROOT.glob(f"smbdirect/{storey}/*.c"))
              if path.stem not in ("pernet", "trace")]


def build(kernel=KERNEL):
    seam = (path.relative_to(lab.ROOT).with_suffix(".o") for path in FOLDER.glob("seam/*.c"))
    variables = {f"CFLAGS_{path}": "-include $(SMBDIRECT_ROOT)/kunit/faults/seam/redirect.h"
                 for path in REDIRECTED}
    variables["smbdirect-objs"] = " ".join(sorted(map(str, seam)))
    return lab.build(lab.kernel(kernel), "kunit/faults", variant="faults", variables=variables)


def cases(*suites):
    return lab.kunit.declared(*(FOLDER / f"{suite}.c" for suite in suites))


def run(guest, pattern, **parameters):
    """Run a suite, or one "suite.case", and return the results by case."""
    lab.kunit.select(guest, pattern)
    return lab.kunit.run(guest, SUITES, address=guest.address, **parameters)
