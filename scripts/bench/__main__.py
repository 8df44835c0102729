# SPDX-License-Identifier: GPL-2.0
"""Compare this module with the kernel's own, with bare verbs and with TCP."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import lab
from lab.host import say

from . import counts, doc, files, memory, mounts, plan, profiler, report, rig, sockets
from .results import BUSY_LIMIT, Results, busy_cpus, describe_host

PROFILE_SECONDS = 3
PROFILE_FUNCTIONS = 40

# Makes a contender ready for a workload, and returns its guest and what measures it.
Stage = Callable[[str, str], tuple[lab.Guest, Callable[[], rig.Sample]]]


@dataclass(frozen=True)
class Job:
    modules: lab.Build
    part: str
    setup: plan.Setup
    workloads: list[str]
    contenders: list[str]
    before: lab.Build | None

    def contenders_at(self, workload: str) -> list[str]:
        return [name for name in self.contenders if plan.takes_part(name, workload)]


@contextmanager
def staged(job: Job) -> Iterator[Stage]:
    with ExitStack() as stack:
        if job.part in plan.ON_A_MOUNT:
            protections = {plan.MOUNT_LOADS[name].protection for name in job.workloads}
            # cifs and ksmbd take seconds to restart, so each contender keeps a guest.
            guests = {name: stack.enter_context(
                files.serving(job.modules, job.setup, name, protections))
                for name in job.contenders}
        elif job.part != "memory":
            shared = stack.enter_context(rig.booted(job.modules, job.setup, job.before))
        if job.part == "socket":
            user = stack.enter_context(rig.booted(job.modules, job.setup)).client
            user.load("smbdirect_socket")

        def stage(workload: str, contender: str) -> tuple[lab.Guest, Callable[[], rig.Sample]]:
            if job.part in plan.ON_A_MOUNT:
                return guests[contender], partial(files.measure, guests[contender],
                                                  plan.MOUNT_LOADS[workload], job.setup.seconds)
            if job.part == "memory":
                # Fresh guests, whose allocators hold nothing over from an earlier count.
                stack.close()
                fresh = stack.enter_context(rig.booted(job.modules, job.setup, job.before))
                fresh.use(contender)
                return fresh.client, partial(memory.measure, fresh, int(workload))
            if job.part == "socket" and contender != plan.OURS:
                return user, partial(sockets.measure, user, contender, plan.WORKLOADS[workload],
                                     job.setup.seconds)
            shared.use(contender)
            load = (plan.WORKLOADS | plan.SCALE_LOADS | plan.HOST_LOADS)[workload]
            return shared.client, partial(shared.measure, load, job.setup.seconds)

        yield stage


def take_figures(job: Job, results: Results) -> None:
    if job.part == "counts":
        figures = counts.measure(job.modules, job.contenders, job.before)
    else:
        measure = {"wan": mounts.long_path, "mounts": mounts.held}[job.part]
        figures = measure(job.modules, job.contenders)
    for name in job.workloads:
        for contender, value in figures[name].items():
            results.add(name, contender, {"value": value})


def take_turns(job: Job, results: Results) -> None:
    with staged(job) as stage:
        for turn in range(job.setup.rounds):
            say(f"{job.part}: round {turn + 1} of {job.setup.rounds}")
            for workload in job.workloads:
                for contender in plan.rotated(job.contenders_at(workload), turn):
                    results.add(workload, contender, stage(workload, contender)[1]())


def compare(job: Job) -> None:
    start = time.monotonic()
    results = Results(job.part, describe_host(job.modules.kernel), job.setup.rounds,
                      job.setup.seconds, busy_cpus())
    (take_figures if job.part in plan.FIGURES else take_turns)(job, results)
    results.busy = max(results.busy, busy_cpus())

    print(f"\n{report.render(results)}\n", flush=True)
    say(f"{job.part} took {time.monotonic() - start:.0f} s; the samples are in {results.save()}")
    if results.busy > BUSY_LIMIT:
        say(f"other programs kept {results.busy:.1f} CPUs busy: do not trust these times")


def profile(job: Job) -> None:
    """Print where each workload's time goes."""
    with staged(job) as stage:
        for workload in job.workloads:
            profiles = {name: profiler.record(*stage(workload, name))
                        for name in job.contenders_at(workload) if name != plan.AGAIN}
            print(f"\n{report.shares(plan.titles(job.part)[workload], profiles)}\n")
            print(f"{report.shares('Function', profiles, PROFILE_FUNCTIONS)}\n", flush=True)


def parse() -> argparse.Namespace:
    lists = [f"  {name:16} {setup.title}" for name, setup in plan.SETUPS.items()]
    for part in ("card", "scale", "host", "files"):
        lists += [f"workloads of {part}:",
                  *(f"  {name:16} {title}" for name, title in plan.titles(part).items())]
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__,
                                     epilog="\n".join(["parts:", *lists]),
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=plan.ON_THE_CARD,
                        help="parts to run, or all; by default those on the model card")
    parser.add_argument("-w", "--workloads", help="only these, with commas between")
    parser.add_argument("-c", "--contenders", help="only these, such as ours,floor")
    parser.add_argument("-r", "--rounds", type=int, help="how often each contender runs")
    parser.add_argument("-s", "--seconds", type=float, help="the length of one run")
    parser.add_argument("-a", "--against", metavar="COMMIT",
                        help="also run the module as it was at this commit")
    parser.add_argument("--profile", action="store_true",
                        help="show where the client guest's time goes instead")
    parser.add_argument("--write-doc", action="store_true",
                        help="run nothing; put the saved results into the manual")
    options = parser.parse_args()

    if options.parts == ["all"]:
        options.parts = list(plan.SETUPS)
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.seconds is not None and not 0.01 <= options.seconds <= 100:
        parser.error("--seconds must be from 0.01 to 100")
    if unknown := set(options.parts) - set(plan.SETUPS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(plan.SETUPS)}")
    for part in options.parts:
        if options.profile and part in plan.FIGURES:
            parser.error(f"{part} has nothing to profile")
        if options.against and part in ("files", "wan", "mounts", *plan.COMPARISONS):
            parser.error(f"{part} cannot be run against another commit")
        for words, known in ((options.workloads, plan.titles(part)),
                             (options.contenders, plan.contenders(part))):
            if words and (unknown := set(words.split(",")) - set(known)):
                parser.error(f"{part} has no {min(unknown)!r}; choose from {', '.join(known)}")
    return options


def main() -> None:
    options = parse()
    if options.write_doc:
        doc.write()
        return

    def chosen(words: str | None, known: list[str]) -> list[str]:
        return [name for name in known if not words or name in words.split(",")]

    modules = rig.build()
    before = rig.build_at(modules.kernel, options.against) if options.against else None
    for part in options.parts:
        setup = plan.SETUPS[part]
        seconds = options.seconds or (PROFILE_SECONDS if options.profile else setup.seconds)
        job = Job(modules, part,
                  replace(setup, rounds=options.rounds or setup.rounds, seconds=seconds),
                  chosen(options.workloads, list(plan.titles(part))),
                  chosen(options.contenders, plan.contenders(part)) + [plan.BEFORE] * bool(before),
                  before)
        if options.profile:
            profile(job)
        else:
            compare(job)


if __name__ == "__main__":
    try:
        main()
    except lab.LabError as error:
        sys.exit(f"bench: {error}")
