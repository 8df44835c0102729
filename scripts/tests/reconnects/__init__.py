# SPDX-License-Identifier: GPL-2.0
"""Cases that run inside a guest, on a cifs mount whose connection is taken away."""
