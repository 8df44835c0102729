# SPDX-License-Identifier: GPL-2.0
"""Modules and programs, built incrementally in the cache so that the checkout stays clean."""

import fnmatch
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import consumers
from .host import CACHE, ROOT, LabError, digest, holds, locked, run
from .kernels import Kernel

PRODUCTS = (".*", "*.o", "*.ko", "*.so", "*.mod", "*.mod.c", "Module.symvers", "modules.order",
            "__pycache__")
WORKSPACE = CACHE / "builds" / digest(ROOT)
# The checked kernel has UBSAN's handlers but none of its checks: they go into our code alone.
UBSAN_CHECKS = "-fsanitize=bounds-strict,shift,bool,enum,integer-divide-by-zero"


@dataclass(frozen=True)
class Build:
    """A kernel and the modules that a guest can load into it."""

    kernel: Kernel
    root: Path
    modules: Mapping[str, Path]

    @property
    def tool(self) -> Path:
        """smbdirectctl, in the copy that has the preload library."""
        return self.root / "scripts/smbdirectctl/smbdirectctl"

    def module(self, name: str) -> Path:
        try:
            return self.modules[name.replace("-", "_")]
        except KeyError:
            raise LabError(f"{name}.ko is not among the modules built in {self.root}") from None


def sources() -> list[Path]:
    """List the checkout's files, relative to it, without dot files and build products."""
    def kept(names: list[str]) -> list[str]:
        return [name for name in names if not any(fnmatch.fnmatch(name, p) for p in PRODUCTS)]

    found = []
    for folder, folders, files in os.walk(ROOT):
        folders[:] = [name for name in kept(folders) if Path(folder, name) != ROOT / "build"]
        found += [Path(folder, name).relative_to(ROOT) for name in kept(files)]
    return sorted(path for path in found if (ROOT / path).exists())


def mirror(copy: Path) -> str:
    """Update a copy of the checkout, touching only what changed; return its C code's hash."""
    files = sources()
    manifest = copy / ".manifest"
    if manifest.exists():
        for gone in set(manifest.read_text().splitlines()) - set(map(str, files)):
            (copy / gone).unlink(missing_ok=True)
    parts: list[Path | bytes] = []
    for path in files:
        content = (ROOT / path).read_bytes()
        if not (copy / path).exists() or (copy / path).read_bytes() != content:
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, copy / path)
        if path.suffix not in (".py", ".rst", ".md", ".txt", ".mk"):
            parts += [path, content]
    manifest.write_text("\n".join(map(str, files)))
    return digest(*parts)


def modules_in(folder: Path) -> dict[str, Path]:
    paths = (folder / line for line in (folder / "modules.order").read_text().split())
    return {path.stem.replace("-", "_"): path.with_suffix(".ko") for path in paths}


def mainline(kernel: Kernel) -> Build:
    """Return only the kernel's own modules, its smbdirect.ko among them."""
    return Build(kernel, kernel.path, modules_in(kernel.path))


def make_modules(kernel: Kernel, folder: Path, settings: Mapping[str, str], state: str) -> None:
    command = kernel.make("-s", f"M={folder}", *(f"{k}={v}" for k, v in settings.items()),
                          "modules")
    stamp = folder / ".built"
    key = digest(state, *command)
    if holds(stamp, key):
        return
    stamp.unlink(missing_ok=True)
    output = run(*command)
    if re.search(r"\bwarning\b", output, re.IGNORECASE):
        # Otherwise the next make would find nothing to do, and nothing to warn of.
        run(*kernel.make("-s", f"M={folder}", "clean"))
        raise LabError(f"building {folder} gave warnings:\n{output}")
    stamp.write_text(key)


def build(kernel: Kernel, *folders: str, variant: str = "",
          variables: Mapping[str, str] | None = None, stock: bool = False) -> Build:
    """Build the top Kbuild, then each folder as an external module that links against it.

    cifs, ksmbd, siw and rxe are as the package builds them or, if `stock`, the kernel's own.

    Builds use W=1, and any warning fails them. Make gets SMBDIRECT_ROOT, the root of the
    copy that it works in. A build with more variables needs a variant name of its own.
    """
    if variables and not variant:
        raise LabError("a build with variables needs a variant name")
    copy = WORKSPACE / "-".join(filter(None, (kernel.path.name, variant)))
    settings = {"SMBDIRECT_ROOT": str(copy), "W": "1", **(variables or {})}
    settings["KCFLAGS"] = f"{settings.get('KCFLAGS', '')} -Werror".strip()
    if kernel.has("UBSAN"):
        settings["CFLAGS_UBSAN"] = UBSAN_CHECKS
    modules = modules_in(kernel.path)
    modules.pop("smbdirect", None)

    with locked(copy):
        state = digest(mirror(copy), str(kernel.image.stat().st_mtime_ns))
        symbols: list[str] = []
        for folder in (copy, *(copy / name for name in folders)):
            linked = {"KBUILD_EXTRA_SYMBOLS": " ".join(symbols)} if symbols else {}
            make_modules(kernel, folder, settings | linked, state)
            symbols.append(str(folder / "Module.symvers"))
            modules |= modules_in(folder)
        run("make", "-s", "-C", copy, "libsmbdirect-preload.so")
        if not stock:
            modules |= consumers.modules(kernel, copy)
    return Build(kernel, copy, modules)


def lab_module(kernel: Kernel, folder: str) -> Path:
    """Build a module of the lab's own, which needs nothing else from the checkout."""
    source = ROOT / folder
    state = digest(*(path.read_bytes() for path in sorted(source.iterdir())))
    copy = CACHE / "builds" / f"{source.name}-{kernel.path.name}-{state}"
    with locked(copy):
        if not copy.exists():
            shutil.copytree(source, copy)
        make_modules(kernel, copy, {"W": "1"}, str(kernel.image.stat().st_mtime_ns))
    return copy / f"{source.name}.ko"


def program(name: str, *files: str | Path, flags: Sequence[str] = (), cc: str = "gcc") -> Path:
    """Compile a user-space program from files in the checkout, unless nothing changed."""
    binary = WORKSPACE / "programs" / name
    command = [cc, "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-o", str(binary),
               *map(str, files), *flags]
    folders = {(ROOT / path).parent for path in files}
    inputs = [ROOT / path for path in files]
    inputs += [ROOT / path for path in sources() if path.suffix == ".h"]
    inputs += sorted(path for folder in folders for path in folder.glob("*.[ch]"))
    key = digest(*command, *(path.read_bytes() for path in inputs))
    stamp = binary.with_name(f"{name}.built")
    with locked(binary):
        if not holds(stamp, key):
            stamp.unlink(missing_ok=True)
            run(*command, cwd=ROOT)
            stamp.write_text(key)
    return binary
