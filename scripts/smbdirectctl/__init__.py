# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl: show, diagnose and exercise SMB Direct."""

VERSION = "1.2.0"

# Exit statuses.
OK = 0
FAILED = 1
USAGE = 2
UNAVAILABLE = 3
INTERRUPTED = 130


class Error(Exception):
    """Ends the command with a message for the user."""

    def __init__(self, message: str, status: int = FAILED, **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.details = details
