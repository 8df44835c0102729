# SPDX-License-Identifier: GPL-2.0
"""A User-Mode Linux process: its life, its kernel log and the commands that run in it."""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .host import LabError, wait_for
from .kernels import Kernel

REPORT = re.compile(
    r"^.*(?:\bWARNING: |\bBUG: |BUG [\w-]+ \(|kernel BUG|Kernel panic|\bOops\b|UBSAN: |ODEBUG: "
    r"|INFO: task .* blocked|INFO: trying to register non-static key|detected stall"
    r"|list_(?:add|del) corruption).*$", re.MULTILINE)

# The pipe closes when the lab's process ends, however it ends.
WATCHDOG = 'read -r _; kill -KILL "-$1"; rm -rf "$2"'


class GuestError(LabError):
    """A command failed, or the guest hung, died or logged a kernel report."""


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str


class Process:
    """A shell command that runs in a guest, in a process group of its own."""

    def __init__(self, machine: "Machine", number: int, command: str) -> None:
        self.machine = machine
        self.number = number
        self.command = command

    def file(self, suffix: str) -> Path:
        return self.machine.shared / ".jobs" / f"{self.number}.{suffix}"

    @property
    def stdout(self) -> str:
        return self.file("out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self.file("err").read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.number not in self.machine.statuses

    def failure(self, what: str) -> GuestError:
        return GuestError(f"{self.machine.name}: `{self.command}` {what}\n"
                          f"{self.stdout[-4000:]}{self.stderr[-4000:]}")

    def wait(self, timeout: float = 120, check: bool = True) -> Result:
        """Wait for the end. With check, an exit status other than 0 is an error."""
        __tracebackhide__ = True
        status = self.machine.await_status(self.number, timeout)
        if status is None:
            self.machine.show_blocked_tasks()
            raise self.failure(f"did not finish in {timeout:g} s")
        if check and status:
            raise self.failure(f"exited with {status}")
        return Result(status, self.stdout, self.stderr)

    def expect(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        """Wait until the output, on either stream, matches a regular expression."""
        def matched() -> re.Match[str] | None:
            self.machine.check()
            ended = not self.running
            match = re.search(pattern, self.stdout + self.stderr, re.MULTILINE)
            if ended and not match:
                raise self.failure(f"ended without printing {pattern!r}")
            return match
        return wait_for(matched, f"{pattern!r} from `{self.command}`", timeout)

    def write(self, data: str | bytes) -> None:
        """Feed a process that was started as interactive."""
        self.machine.run(f"cat 1<>/run/stdin.{self.number}", input=data)

    def signal(self, name: str) -> None:
        pid = wait_for(lambda: self.file("pid").read_text().strip(), "the process to start")
        self.machine.run(f"kill -{name} -{pid}", check=False)

    def stop(self, signal: str = "TERM", timeout: float = 60) -> Result:
        if self.running:
            self.signal(signal)
        return self.wait(timeout, check=False)


class Machine:
    """A booted kernel that sees the host's files read-only.

    /tmp, /run and /mnt are its own. The folder `shared` is writable, and has the same
    path on both sides.
    """

    # Those whose logs may explain a failure. The test runner prunes the list.
    recent: list["Machine"] = []

    def __init__(self, kernel: Kernel, name: str, args: Sequence[str],
                 fds: Sequence[int]) -> None:
        self.kernel = kernel
        self.name = name
        self.shared = Path(tempfile.mkdtemp(prefix="smbdirect-"))
        self.statuses: dict[int, int] = {}
        self._numbers = itertools.count(1)
        self._changed = threading.Condition()
        self._allowed: list[str] = []
        self._checked = 0
        self._last_log: str | None = None

        (self.shared / ".jobs").mkdir()
        init = shutil.copy(Path(__file__).with_name("init.sh"), self.shared / ".init")
        self._channel, far = socket.socketpair()
        with far, open(self.shared / ".log", "ab") as log:
            self._process = subprocess.Popen(
                ["prlimit", "--core=0", kernel.image, "root=/dev/root",
                 "rootfstype=hostfs", "ro", f"init={init}", f"uml_dir={self.shared}/.jobs",
                 "con=null", "con0=null,fd:1", f"con1=fd:{far.fileno()}", "loglevel=8",
                 "printk.devkmsg=on", *args],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.shared,
                pass_fds=[far.fileno(), *fds], start_new_session=True)
        self._watchdog = subprocess.Popen(
            ["sh", "-c", WATCHDOG, "watchdog", str(self._process.pid), self.shared],
            stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
        threading.Thread(target=self._collect_statuses, daemon=True).start()
        self.recent.append(self)

    def _collect_statuses(self) -> None:
        with suppress(OSError), self._channel.makefile() as lines:
            for line in lines:
                number, status = map(int, line.split())
                with self._changed:
                    self.statuses[number] = status
                    self._changed.notify_all()

    def await_status(self, number: int, timeout: float) -> int | None:
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while True:
            with self._changed:
                ended = self._changed.wait_for(lambda: number in self.statuses, min(timeout, 0.5))
            self.check()
            if ended or time.monotonic() > deadline:
                return self.statuses.get(number)

    @property
    def stopped(self) -> bool:
        return self._last_log is not None

    def log(self) -> str:
        """Return the kernel's log since boot."""
        if self._last_log is not None:
            return self._last_log
        return (self.shared / ".log").read_text(errors="replace")

    @classmethod
    def recent_logs(cls, lines: int = 150) -> str:
        return "".join(f"--- {machine.name}, on the {machine.kernel.name} kernel\n"
                       + "".join(machine.log().splitlines(keepends=True)[-lines:])
                       for machine in cls.recent)

    def allow(self, pattern: str) -> AbstractContextManager[object]:
        """Tolerate the kernel reports whose first line matches: from now on, or in a `with`."""
        self._allowed.append(pattern)
        scope = ExitStack()
        scope.callback(self._allowed.remove, pattern)
        scope.callback(lambda: None if self.stopped else self.check())
        return scope

    def check(self) -> None:
        """Fail if the kernel has died, or has logged a report since the last check."""
        __tracebackhide__ = True
        if self.stopped:
            raise GuestError(f"{self.name} has been stopped")
        with self._changed, open(self.shared / ".log", "rb") as log:
            log.seek(self._checked)
            lines, newline, _ = log.read().rpartition(b"\n")
            self._checked += len(lines + newline)
        for line in REPORT.findall(lines.decode(errors="replace")):
            if not any(re.search(pattern, line) for pattern in self._allowed):
                time.sleep(1)   # for the stack trace that follows
                raise GuestError(f"{self.name}: the kernel reported: {line.strip()}")
        if self._process.poll() is not None:
            raise GuestError(f"{self.name}: the kernel died")

    def start(self, command: str, input: str | bytes = b"", interactive: bool = False) -> Process:
        """Start a command under `sh -e`. An interactive one reads what Process.write() sends."""
        self.check()
        process = Process(self, next(self._numbers), command)
        for suffix in ("out", "err", "pid"):
            process.file(suffix).touch()
        process.file("in").write_bytes(input.encode() if isinstance(input, str) else input)
        stdin = f"<{process.file('in')}"
        if interactive:
            self.run(f"mkfifo /run/stdin.{process.number}")
            stdin = f"<>/run/stdin.{process.number}"
        process.file("sh").write_text(
            f"exec {stdin}; echo $$ >{process.file('pid')}; set -e; {command}\n")
        self._channel.sendall(b"%d\n" % process.number)
        if interactive:
            wait_for(process.file("pid").read_text, f"`{command}` to open its input")
        return process

    def run(self, command: str, timeout: float = 120, check: bool = True,
            input: str | bytes = b"") -> Result:
        __tracebackhide__ = True
        return self.start(command, input).wait(timeout, check)

    def out(self, command: str, timeout: float = 120) -> str:
        """Run a command and return its output, stripped."""
        __tracebackhide__ = True
        return self.run(command, timeout).stdout.strip()

    def show_blocked_tasks(self) -> None:
        """Add to the log where each task sleeps, if the guest can still tell."""
        self.await_status(self.start("ps -eo pid,stat,wchan:32,args | grep -v ' I ' | "
                                     "while read -r l; do echo \"$l\" >/dev/kmsg; done").number, 10)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Stop the whole guest meanwhile, as a hypervisor does."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """Pull the plug. The log stays readable; the shared folder goes."""
        if self.stopped:
            return
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, 9)
        self._last_log = self.log()
        self._watchdog.communicate()
        self._process.wait()
        self._channel.close()

    def close(self) -> None:
        """Check the log a last time, and stop."""
        try:
            if not self.stopped:
                self.check()
        finally:
            self.kill()
