# SPDX-License-Identifier: GPL-2.0
"""Real SMB2 for the tests, written from [MS-SMB2] and [MS-NLMP]. It runs inside a guest."""
