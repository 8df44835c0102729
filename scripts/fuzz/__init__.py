# SPDX-License-Identifier: GPL-2.0
"""The fuzzers for smbdirect/protocol/: how to build them, and where their search starts."""

import struct
from collections.abc import Sequence
from pathlib import Path

import lab

PROTOCOL = lab.ROOT / "smbdirect/protocol"
SANITIZERS = ("-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all")
HARNESSES = {"transport": "harness.c", "smb2": "smb2_harness.c",
             "transform": "transform_harness.c"}


def covered(target: str) -> list[Path]:
    return [path for path in sorted(PROTOCOL.glob("*.c")) if target_of(path.stem) == target]


def target_of(stem: str) -> str:
    return stem if stem in HARNESSES else "transport"


def build(target: str, variant: str = "", sources: Sequence[Path] = (),
          flags: Sequence[str] = SANITIZERS) -> Path:
    """Compile a harness with the protocol's files, or with `sources` in their place."""
    return lab.program(
        f"fuzz-{target}{variant}", f"scripts/fuzz/{HARNESSES[target]}",
        *(sources or sorted(PROTOCOL.glob("*.c"))), cc="clang",
        flags=[*flags, "-Iscripts/fuzz", "-Iinclude", f"-I{PROTOCOL}", "-Wno-unused-parameter",
               "-Wno-sign-compare"])


def smb2_seeds() -> dict[str, bytes]:
    def header(command: int, following: int = 0, status: int = 0, flags: int = 0) -> bytes:
        return struct.pack("<4sHHIHHII40x", b"\xfeSMB", 64, 1, status, command, 1, flags, following)

    channel = struct.pack("<IIHH", 2, 100, 112, 16)
    descriptor = struct.pack("<QII", 4096, 1, 100)
    read = struct.pack("<HHI28x", 49, 0, 100) + channel + descriptor
    write = struct.pack("<H30x", 49) + channel + bytes(4) + descriptor
    data = struct.pack("<HBxI16x", 17, 80, 8)
    return {"read": header(8) + read, "compound": header(9, 128) + write + header(9) + write,
            "response": header(8, 88) + data + header(1) + bytes(8),
            "interim": header(8, status=0x103, flags=2) + bytes(9)}


def transform_seeds() -> dict[str, bytes]:
    """The first byte has the type and the size of nonce that are expected."""
    write = struct.pack("<HHIH6x3H2x48x", 56, 16, 2, 1, 1, 16, 12)
    signing = struct.pack("<HH4x3H2x", 8, 6, 2, 9, 2)
    transforms = struct.pack("<HH4xH6x2H4x", 7, 12, 2, 1, 2)
    return {"write": bytes([12 << 1]) + write, "contexts": bytes(1) + signing + transforms,
            "twice": bytes(1) + 2 * transforms}


def transport_seeds() -> dict[str, bytes]:
    """Make a good negotiation for each role, and the inputs that chance finds last."""
    limits = bytes([31, 31, 3, 8, 119, 4])
    request = struct.pack("<4H3I", 0x100, 0x100, 0, 10, 1024, 1024, 131072)
    response = struct.pack("<6H5I", 0x100, 0x100, 0x100, 0, 10, 10, 0, 1 << 20, 1024, 1024, 131072)
    listener = bytes([2 * len(request) + 1]) + request
    seeds = {
        "listener": listener,
        "connector": bytes([2 * len(response)]) + response,
        "descriptor-that-wraps": listener + struct.pack("<2BQ2IQI", 7, 1, 2 ** 64 - 1, 0, 2, 0, 2),
        "depths-as-reported": struct.pack(">6B2I", 0, 32, 16, 8, 4, 8, 8, 4),
        "depths-with-only-ird": struct.pack(">6B2I", 0, 32, 16, 128, 0, 8, 8, 4),
    }
    return {name: limits + seed for name, seed in seeds.items()}


def command(target: str, fuzzer: Path, folder: Path, *options: str) -> list[str]:
    """Prepare a run that keeps its corpus, and any input that fails, in `folder`."""
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    seeds = {"transport": transport_seeds, "smb2": smb2_seeds, "transform": transform_seeds}
    for name, seed in seeds[target]().items():
        (folder / "corpus" / name).write_bytes(seed)
    return [str(fuzzer), "-max_len=2048", "-use_value_profile=1", "-timeout=60",
            f"-artifact_prefix={folder}/", *options, str(folder / "corpus")]
