# SPDX-License-Identifier: GPL-2.0
"""A short run of the fuzzer, and proof that such a run would notice a fault."""

import json
import subprocess

import pytest

import fuzz
import lab

pytestmark = pytest.mark.xdist_group("fuzz")

# File, the code to replace, and its faulty replacement.
FAULTS = {
    "overread": ("wire.c", "len < SMBDIRECT_HEADER_SIZE", "len < SMBDIRECT_HEADER_SIZE - 1"),
    "last-credit": ("credits.c", "if (!c->send) {", "if (!c->send && !length) {"),
    "descriptors": ("smb2.c", "offset + length > part->size", "offset + length > part->size + 1"),
    "transform": ("transform.c", "at + length > size)", "at + length > size + 1)"),
}


def search(target, fuzzer, folder, runs):
    return subprocess.run(fuzz.command(target, fuzzer, folder, "-seed=445", f"-runs={runs}"),
                          text=True, capture_output=True, timeout=900, check=False)


@pytest.fixture(scope="module", params=fuzz.HARNESSES)
def short_run(request, tmp_path_factory):
    folder, target = tmp_path_factory.mktemp("fuzz"), request.param
    return search(target, fuzz.build(target), folder, 200_000), folder, target


def test_fuzzer_finds_nothing(short_run):
    result, *_ = short_run
    assert result.returncode == 0, result.stderr[-4000:]
    assert "Done 200000 runs" in result.stderr


def test_fuzzer_reaches_every_line(short_run):
    _, folder, target = short_run
    replay = fuzz.build(target, "-coverage", flags=["-fsanitize=fuzzer", "-fprofile-instr-generate",
                                                    "-fcoverage-mapping"])
    lab.host.run(replay, "-runs=0", "corpus", cwd=folder)
    lab.host.run("llvm-profdata", "merge", "-o", "profile", "default.profraw", cwd=folder)
    report = lab.host.run("llvm-cov", "export", "-summary-only", "-instr-profile=profile", replay,
                          *fuzz.covered(target), cwd=folder)
    files = json.loads(report)["data"][0]["files"]
    assert len(files) == len(fuzz.covered(target))
    assert not {file["filename"]: file["summary"]["lines"] for file in files
                if file["summary"]["lines"]["percent"] < 100}


@pytest.mark.parametrize("fault", FAULTS)
def test_fuzzer_finds_a_planted_fault(fault, tmp_path):
    name, right, wrong = FAULTS[fault]
    text = (fuzz.PROTOCOL / name).read_text()
    assert right in text
    faulty = lab.builds.WORKSPACE / f"fuzz-{fault}" / name
    faulty.parent.mkdir(parents=True, exist_ok=True)
    faulty.write_text(text.replace(right, wrong))
    sources = [faulty if path.name == name else path for path in sorted(fuzz.PROTOCOL.glob("*.c"))]

    target = fuzz.target_of(name.removesuffix(".c"))
    result = search(target, fuzz.build(target, f"-{fault}", sources), tmp_path, 5_000_000)
    assert result.returncode and list(tmp_path.glob("crash-*")), result.stderr[-4000:]
