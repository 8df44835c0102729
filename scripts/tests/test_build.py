# SPDX-License-Identifier: GPL-2.0
"""Plain `make`, as a user runs it in a fresh checkout."""

import os
import subprocess

import pytest

import lab
from lab import builds, host, intree


def make(folder, *arguments):
    return subprocess.run(["make", *arguments], cwd=folder, env=host.environment(), text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def checkout(tmp_path):
    builds.mirror(tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.mark.parametrize("name", ["fast", "lts"])
def test_make_builds_a_module_that_loads(checkout, name):
    kernel = lab.kernel(name)
    pristine = files_in(checkout)
    result = make(checkout, f"-j{host.JOBS}", f"KDIR={kernel.path}", "ARCH=um", "PYTHON3=false")
    assert result.returncode == 0 and "warning" not in result.stdout.lower(), result.stdout

    with lab.Guest(kernel) as guest:
        guest.run("cat >smbdirect.ko; insmod smbdirect.ko",
                  input=(checkout / "smbdirect.ko").read_bytes())
        assert 'device="rxe0"' in guest.out("cat /proc/net/smbdirect/devices")
        guest.assert_clean()

    assert make(checkout, "clean").returncode == 0
    assert files_in(checkout) == pristine


def test_the_default_is_the_running_kernel(checkout):
    assert f'-C "/lib/modules/{os.uname().release}/build"' in make(checkout, "-n").stdout


def test_missing_headers_name_the_remedy(checkout):
    result = make(checkout, f"KDIR={checkout}/nowhere")
    assert result.returncode and "apt install linux-headers-" in result.stdout


@pytest.mark.parametrize("config, remedy", [
    ("CONFIG_NET=y\n", "lacks the RDMA core (CONFIG_INFINIBAND)"),
    ("CONFIG_INFINIBAND=m\n", "lacks the RDMA core (CONFIG_INFINIBAND_ADDR_TRANS)"),
    ("CONFIG_INFINIBAND=y\nCONFIG_INFINIBAND_ADDR_TRANS=y\nCONFIG_UML=y\n", "add ARCH=um"),
], ids=["no-rdma", "no-rdma-cm", "no-arch"])
def test_an_unfit_kernel_names_the_remedy(checkout, tmp_path, config, remedy):
    (tmp_path / "Makefile").touch()
    (tmp_path / "include/config").mkdir(parents=True)
    (tmp_path / "include/config/auto.conf").write_text(config)
    result = make(checkout, f"KDIR={tmp_path}")
    assert result.returncode and remedy in result.stdout


def test_help_lists_the_targets(checkout):
    listed = {line.split()[0] for line in make(checkout, "help").stdout.splitlines()}
    assert listed >= {"modules", "clean", "test", "demo", "lint", "docs", "kunit", "soak",
                      "test-arm64"}


def test_a_kernel_tree_takes_the_folder_and_its_kunitconfig(tmp_path):
    """`make kunit` goes on to build and run that kernel."""
    intree.graft(lab.kernel().source, tmp_path / "source")
    host.run(*intree.command(tmp_path / "source", "config", tmp_path / "build"))
    config = (tmp_path / "build/.config").read_text().splitlines()
    # Without SMBFS, kbuild never enters fs/smb.
    assert {"CONFIG_SMBDIRECT_LIVE_KUNIT_TEST=y", "CONFIG_SMBFS=y"} <= set(config)
