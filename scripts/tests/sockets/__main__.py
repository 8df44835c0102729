# SPDX-License-Identifier: GPL-2.0

import importlib
import sys

module, case = sys.argv[2].split(".")
getattr(importlib.import_module(f"sockets.{module}"), f"case_{case}")()
