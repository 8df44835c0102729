# SPDX-License-Identifier: GPL-2.0
"""The guests' kernels: fetched, configured and built once, in the cache."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import debian
from .host import CACHE, JOBS, LabError, digest, environment, holds, locked, run, say

CONFIGS = Path(__file__).with_name("config")
CROSS_COMPILE = "aarch64-linux-gnu-"
# Headers that are forced into one object of a kernel. Each says why.
PREFACES = {"stacktrace.o": CONFIGS / "stack-scan.h"}


@dataclass(frozen=True)
class Series:
    version: str        # of a series, or of one release
    variable: str = ""  # names a tree to use instead


@dataclass(frozen=True)
class Recipe:
    series: Series
    configs: tuple[str, ...]
    core_minutes: int
    prefaced: tuple[str, ...] = ()
    stock_smb: bool = True  # the kernel's own cifs, ksmbd and smbdirect: a sixth of the build
    arch: str = "um"


CURRENT = Series("7.3", "SMBDIRECT_LINUX")
LTS = Series("6.12", "SMBDIRECT_LINUX_LTS")
RECIPES = {
    "fast": Recipe(CURRENT, ("base",), 14),
    "checked": Recipe(CURRENT, ("base", "checked", "preempt"), 18, tuple(PREFACES),
                      stock_smb=False),
    "lts": Recipe(LTS, ("base", "lts"), 14),
    "smp": Recipe(CURRENT, ("base", "smp", "preempt"), 14, stock_smb=False),
}


@dataclass(frozen=True)
class Kernel:
    name: str
    source: Path
    path: Path      # the build directory
    arch: str = "um"

    @property
    def image(self) -> Path:
        return self.path / ("linux" if self.arch == "um" else "arch/arm64/boot/Image")

    @property
    def variables(self) -> list[str]:
        cross = [] if self.arch == "um" else [f"CROSS_COMPILE={CROSS_COMPILE}"]
        return [f"ARCH={self.arch}", *cross]

    def has(self, option: str) -> bool:
        """Tell whether CONFIG_<option> is built in."""
        return f"\nCONFIG_{option}=y\n" in (self.path / ".config").read_text()

    def make(self, *arguments: str) -> list[str]:
        return ["make", "-C", str(self.path), *self.variables, f"-j{JOBS}", *arguments]


def choose(series: Series, offers: dict[str, str]) -> str:
    """Return the latest package of a series. Backports moves on, so CURRENT may follow it."""
    fitting = [package for version, package in offers.items()
               if f"{version}.".startswith(f"{series.version}.")]
    if not fitting and series == CURRENT:
        fitting = list(offers.values())
    if not fitting:
        raise LabError("Debian's archive does not have it.")
    return fitting[-1]


def source(series: Series) -> Path:
    """Return the tree that the user names, or else Debian's."""
    if named := os.environ.get(series.variable):
        if not Path(named, "arch/um/Kconfig").exists():
            raise LabError(f"{series.variable}={named} is not a Linux source tree")
        return Path(named).resolve()

    tree = CACHE / "src" / f"linux-source-{series.version}"
    with locked(tree):
        if not tree.exists():
            try:
                package = choose(series, debian.kernel_sources())
                say(f"fetching and unpacking {package} (170 MB, about a minute)")
                debian.fetch_source(package, tree)
            except LabError as error:
                remedy = series.variable and f" Set {series.variable} to its source tree."
                raise LabError(f"{error}\nCannot fetch Linux {series.version}.{remedy}") from None
    return tree


def excerpt(version: str) -> Path:
    """Return the folders that our edits change, of one release in Debian's archive."""
    folder = CACHE / "src" / "excerpts" / version
    with locked(folder):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                debian.fetch_source(choose(Series(version), debian.kernel_sources()),
                                    Path(work, "whole"))
                for part in ("fs/smb", "drivers/infiniband/sw"):
                    shutil.copytree(Path(work, "whole", part), Path(work, "excerpt", part))
                Path(work, "excerpt").rename(folder)
    return folder


def configure(target: Kernel, wanted: str) -> None:
    target.path.mkdir(exist_ok=True)
    (target.path / "wanted.config").write_text(wanted)
    run("make", "-C", target.source, *target.variables, f"O={target.path}",
        f"KCONFIG_ALLCONFIG={target.path}/wanted.config", "allnoconfig")
    got = (target.path / ".config").read_text().splitlines()
    latest = {line.partition("=")[0]: line for line in wanted.splitlines()}
    if lost := [line for line in latest.values()
                if re.match("CONFIG_.*=[^n]", line) and line not in got]:
        raise LabError(f"{target.source} did not accept {', '.join(lost)}")


def compile_with_progress(target: Kernel, recipe: Recipe) -> None:
    log = target.path / "build.log"
    flags = [] if recipe.stock_smb else ["CONFIG_CIFS=", "CONFIG_SMB_SERVER=", "CONFIG_SMBDIRECT="]
    for name in recipe.prefaced:
        flags.append(f"CFLAGS_{name}=-include {shutil.copy(PREFACES[name], target.path)}")
    start = time.monotonic()
    with log.open("w") as output, subprocess.Popen(
            target.make(*flags), env=environment(), stdin=subprocess.DEVNULL, stdout=output,
            stderr=subprocess.STDOUT) as make:
        while make.returncode is None:
            try:
                make.wait(30)
            except subprocess.TimeoutExpired:
                say(f"{target.name}: {log.read_bytes().count(b'  CC ')} of about 1100 files "
                    f"after {(time.monotonic() - start) / 60:.1f} minutes")
    if make.returncode:
        raise LabError(f"the {target.name} kernel did not build; {log} ends:\n"
                       + log.read_text(errors="replace")[-3000:])


@functools.cache
def kernel(name: str = "fast") -> Kernel:
    """Return a kernel from RECIPES, building it first if need be."""
    if name not in RECIPES:
        raise LabError(f"there is no kernel {name!r}; choose from {', '.join(RECIPES)}")
    return made(name, RECIPES[name])


def wanted_config(recipe: Recipe) -> str:
    return "".join((CONFIGS / f"{config}.config").read_text() for config in recipe.configs)


def made(name: str, recipe: Recipe) -> Kernel:
    tree = source(recipe.series)
    users_tree = bool(os.environ.get(recipe.series.variable))
    target = Kernel(name, tree,
                    CACHE / "kernels" / (f"{name}-{digest(tree)}" if users_tree else name),
                    recipe.arch)
    wanted = wanted_config(recipe)
    stamp = target.path / "built.config"
    inputs = wanted + "".join(PREFACES[name].read_text() for name in recipe.prefaced)

    with locked(target.path):
        if not holds(stamp, inputs):
            say(f"building the {name} kernel in {target.path}: once only, "
                f"about {max(2, recipe.core_minutes // JOBS)} minutes on {JOBS} cores")
            stamp.unlink(missing_ok=True)
            configure(target, wanted)
            compile_with_progress(target, recipe)
            stamp.write_text(inputs)
        elif users_tree:
            compile_with_progress(target, recipe)
    return target
