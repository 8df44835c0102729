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
SCRATCH_SHARE = "smbdirectctl-scratch"
NOBODY = 65534
STRIP_CR = r"s/\r$//"
HOSTS_LISTS = {"hosts allow": "refuses every client", "hosts deny": "refuses nobody"}

Sections = dict[str, dict[str, str]]


def as_ksmbd_reads(host: Host, path: str) -> Sections | None:
    """Have ksmbd-tools rewrite a copy, in its own plain form. Return None if it cannot."""
    original = host.path(path).read_bytes()
    # Deleting a share makes it rewrite the file. Ours goes first, to leave the last line as it is.
    first = re.search(rb"^[ \t]*\[", original, re.MULTILINE)
    at = first.start() if first else len(original)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "ksmbd.conf")
        copy.write_bytes(original[:at] + f"\n[{SCRATCH_SHARE}]\npath = /\n".encode() +
                         original[at:])
        as_nobody = []
        if not os.geteuid():
            # As root, it would tell the running daemon to reload.
            as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            for owned in (copy.parent, copy):
                os.chown(owned, NOBODY, NOBODY)
        host.output(*as_nobody, "ksmbd.addshare", f"--config={copy}", "-d", SCRATCH_SHARE)
        text = os.fsdecode(copy.read_bytes())
    if f"[{SCRATCH_SHARE}]" in text:
        return None
    sections: Sections = {}
    for name, body in re.findall(r"^\[(.*)\]\n((?:(?!\[).*\n)*)", text, re.MULTILINE):
        sections[name.lower()] = {key.lower(): value for key, value in
                                  re.findall(r"^\t(.*?) = (.*)$", body, re.MULTILINE)}
    return sections


def check_syntax(host: Host, path: str) -> Finding:
    text = host.path(path).read_bytes()
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):
        return Finding("config", "fail", f"ksmbd cannot parse {path}: it is in UTF-16",
                       "Save it as UTF-8, with Unix line ends.")
    faults = {}
    if text.startswith(b"\xef\xbb\xbf"):
        faults["a byte-order mark"] = r"1s/^\xef\xbb\xbf//"
    # Before 3.5.0, an empty line that ends in CRLF is an error. Since then, any such value is too.
    if b"\r\n" in text:
        faults["Windows line ends (CRLF)"] = STRIP_CR
    if faults:
        return Finding("config", "fail", f"ksmbd cannot parse {path}: it has "
                       f"{' and '.join(faults)}", "Convert it to plain Unix text.",
                       [edit(path, *faults.values())])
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
        return Finding("shares", "ok", f"the folder of each share in {path} exists")
    name, folder = next(iter(lost.items()))
    summary = f"the share [{name}] has the path '{folder}', which does not exist"
    advice, commands = "Correct the path, or create that folder.", []
    if not folder:
        summary, advice = f"the share [{name}] has no path", "Add a line `path = FOLDER` to it."
    elif folder.endswith("\r"):
        advice = "See `config` above."
    elif folder.endswith((" ", "\t")):
        advice = "The line ends with a space, which ksmbd takes as part of the path."
        commands = [edit(path, r"s/[ \t]*$//")]
    elif host.read(path)[:-1].endswith(folder) and host.path(path).read_bytes()[-1:] != b"\n":
        advice = ("The file's last line has no line end, so ksmbd-tools before 3.5.0 drops its "
                  "last character.")
        commands = [edit(path, "$a\\")]
    return Finding("shares", "fail" if lost == folders else "warn", summary, advice, commands)


def check_line_ends(path: str, sections: Sections) -> Iterator[Finding]:
    if keys := sorted({key for settings in sections.values() for key, value in settings.items()
                       if value.endswith("\r")}):
        yield Finding("config", "warn", f"{path} has Windows line ends (CRLF), and ksmbd takes "
                      f"the CR as part of the value of: {', '.join(keys)}",
                      "Convert it to plain Unix text.", [edit(path, STRIP_CR)])


def check_hosts_lists(host: Host, sections: Sections) -> Iterator[Finding]:
    """Before 3.5.0, ksmbd-tools drops every entry that is not the name of a user."""
    keys = sorted({key for settings in sections.values() for key in settings if key in HOSTS_LISTS})
    version = re.search(r"(\d+)\.(\d+)\S*", host.output("ksmbd.mountd", "-V")) if keys else None
    if version and (int(version[1]), int(version[2])) < (3, 5):
        for key in keys:
            yield Finding("hosts", "warn", f"with ksmbd-tools {version[0]}, `{key}` "
                          f"{HOSTS_LISTS[key]}, over TCP and RDMA alike", "Upgrade ksmbd-tools to "
                          "3.5.0 or later. Or remove the line, and use a firewall for TCP and "
                          "the module parameter `allow` for RDMA.")


def check(host: Host, path: str, users: str) -> tuple[Sections | None, list[Finding]]:
    if not (os.access(host.path(path), os.R_OK) and host.has_program("ksmbd.addshare")):
        return None, [Finding("config", "skip", f"cannot read {path} with ksmbd.addshare")]
    sections = as_ksmbd_reads(host, path)
    if sections is None:
        return None, [check_syntax(host, path)]
    findings = [*check_line_ends(path, sections), check_shares(host, path, sections),
                *check_hosts_lists(host, sections)]
    guests = any(settings.get("guest ok", "").lower().startswith(("yes", "1", "true", "enable"))
                 for name, settings in sections.items() if name != "ipc$")
    if not guests and not os.geteuid() and not host.read(users):
        findings.append(Finding("users", "fail", f"{users} has no user, and no share allows guests",
                                "Add one, with ksmbd.adduser."))
    return sections, findings
