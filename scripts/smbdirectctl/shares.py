# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of what ksmbd shares, and with whom. ksmbd-tools reads the file for us."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .finding import Finding
from .host import Host
from .text import shell_word

CONFIG = "/etc/ksmbd/ksmbd.conf"
USERS = "/etc/ksmbd/ksmbdpwd.db"
PROBE = "smbdirectctl-probe"
NOBODY = 65534
HOSTS_LISTS = {"hosts allow": "refuses every client", "hosts deny": "refuses nobody"}

Sections = dict[str, dict[str, str]]


def as_ksmbd_reads(host: Host, path: str) -> Sections | None:
    """Have ksmbd-tools rewrite a copy, in its own plain form. Return None if it cannot."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "ksmbd.conf")
        copy.write_bytes(host.path(path).read_bytes() + f"\n[{PROBE}]\npath = /\n".encode())
        stranger = []
        if not os.geteuid():
            # As root, it would tell the running daemon to reload.
            stranger = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            for owned in (copy.parent, copy):
                os.chown(owned, NOBODY, NOBODY)
        host.output(*stranger, "ksmbd.addshare", f"--config={copy}", "-d", PROBE)
        text = os.fsdecode(copy.read_bytes())
    if f"[{PROBE}]" in text:
        return None
    sections: Sections = {}
    for name, body in re.findall(r"^\[(.*)\]\n((?:(?!\[).*\n)*)", text, re.MULTILINE):
        sections[name.lower()] = {key.lower(): value for key, value in
                                  re.findall(r"^\t(.*?) = (.*)$", body, re.MULTILINE)}
    return sections


def check_syntax(host: Host, path: str) -> Finding:
    if host.path(path).read_bytes().startswith(b"\xef\xbb\xbf"):
        return Finding("config", "fail", f"ksmbd cannot parse {path}: it starts with a "
                       "byte-order mark", "Remove that.", [edit(path, r"1s/^\xef\xbb\xbf//")])
    return Finding("config", "fail", f"ksmbd cannot parse {path}",
                   "Each line must be a [section], a comment, or a `key = value` below a section.")


def edit(path: str, *scripts: str) -> str:
    return " ".join(["LC_ALL=C sed -i", *(f"-e {shell_word(one)}" for one in scripts),
                     shell_word(path)])


def check_shares(host: Host, path: str, sections: Sections) -> Finding:
    folders = {name: settings.get("path", "") for name, settings in sections.items()
               if name not in ("global", "ipc$")}
    if not folders:
        return Finding("shares", "fail", f"{path} has no share", "Add one, with ksmbd.addshare.")
    root = sections.get("global", {}).get("root directory", "")
    lost = {name: folder for name, folder in folders.items()
            if not (folder and host.exists(root + folder))}
    if not lost:
        return Finding("shares", "ok", f"{len(folders)} in {path}")
    name, folder = next(iter(lost.items()))
    advice, commands = "Correct its path, or make that folder.", []
    if folder.endswith("\r"):
        advice = "The file has Windows line ends, which ksmbd takes as part of each value."
        commands = [edit(path, r"s/\r$//")]
    return Finding("shares", "fail" if lost == folders else "warn",
                   f"the share {name} has the path '{folder}', which does not exist", advice,
                   commands)


def check_hosts_lists(host: Host, sections: Sections) -> Iterator[Finding]:
    """Before 3.5.0, ksmbd-tools drops every entry that is not the name of a user."""
    keys = sorted({key for settings in sections.values() for key in settings if key in HOSTS_LISTS})
    version = re.search(r"(\d+)\.(\d+)\S*", host.output("ksmbd.mountd", "-V")) if keys else None
    if version and (int(version[1]), int(version[2])) < (3, 5):
        for key in keys:
            yield Finding("hosts", "warn", f"with ksmbd-tools {version[0]}, `{key}` "
                          f"{HOSTS_LISTS[key]}, over TCP and RDMA alike", "Upgrade ksmbd-tools to "
                          "3.5.0 or later. Or remove the line, and use a firewall for TCP and "
                          "smbdirect's parameter allow for RDMA.")


def check(host: Host, path: str, users: str) -> tuple[Sections | None, list[Finding]]:
    if not (os.access(host.path(path), os.R_OK) and host.has_program("ksmbd.addshare")):
        return None, [Finding("config", "skip", f"cannot read {path} with ksmbd.addshare")]
    sections = as_ksmbd_reads(host, path)
    if sections is None:
        return None, [check_syntax(host, path)]
    findings = [check_shares(host, path, sections), *check_hosts_lists(host, sections)]
    guests = any("guest ok" in settings for settings in sections.values())
    if not guests and not os.geteuid() and not host.read(users):
        findings.append(Finding("users", "fail", f"{users} has no user, and no share takes guests",
                                "Add one, with ksmbd.adduser."))
    return sections, findings
