# SPDX-License-Identifier: GPL-2.0
"""Commands that fail at a chosen step of an installation."""

from pathlib import Path

# A failed move or removal of several files has dealt with the first of them.
SHIM = """#!/bin/sh
folder=${0%/*}
command=${0##*/}
real=$(PATH=${PATH#*"$folder":} command -v "$command")
scripts=
pid=$PPID
while read -r _ name _ parent _ </proc/$pid/stat; do
    [ "$name" = "(install-set)" ] || [ "$name" = "(step)" ] || break
    scripts="$pid $scripts"
    pid=$parent
done
[ -n "$scripts" ] || exec "$real" "$@"
echo "$command $*" >>"$folder/calls"
read -r step how <"$folder/fault"
[ "$(wc -l <"$folder/calls")" = "$step" ] || exec "$real" "$@"
for last; do :; done
case $command:$#:$1 in
mv:[3-9]:*) "$real" "$1" "$last" ;;
rm:[3-9]:-f) "$real" -f "$2" ;;
esac
[ "$how" = fail ] || kill -KILL $scripts
exit 1
"""
COMMANDS = ("cp", "depmod", "dkms", "install", "ln", "mkdir", "mktemp", "mv", "rm", "sync")


class Faults:
    """With folder first in PATH, the package's scripts meet one fault."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        for command in COMMANDS:
            (folder / command).write_text(SHIM)
            (folder / command).chmod(0o755)

    def arm(self, step: int, how: str) -> None:
        """Let the command of that number fail, or kill the script there."""
        (self.folder / "fault").write_text(f"{step} {how}\n")
        (self.folder / "calls").write_text("")

    def calls(self) -> list[str]:
        return (self.folder / "calls").read_text().splitlines()
