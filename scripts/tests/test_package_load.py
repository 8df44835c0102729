# SPDX-License-Identifier: GPL-2.0
"""What modprobe loads, in a guest, from trees that install-set has made of small modules.

The lab's kernels check no signatures; package_scenario.py boots one that does.
"""

import itertools
import shutil
import subprocess

import pytest

import lab
from lab import host
from package_faults import Faults
from test_package import SCRIPTS, write

pytestmark = pytest.mark.xdist_group("package")

NAMES = ("smbdirect", "cifs", "ksmbd", "siw")
STUB = """#include <linux/module.h>
static char *origin = "{origin}";
module_param(origin, charp, 0444);
static int number;
module_param(number, int, 0444);
int {name}_symbol;
EXPORT_SYMBOL({name}_symbol);
extern int {needs}_symbol;
int *{name}_needs = &{needs}_symbol;
MODULE_DESCRIPTION("A stand-in");
MODULE_LICENSE("GPL");
"""
# The kernel's own need a module that ours do not, and one of them its own smbdirect.
NEEDS = {"own": {"helper": "helper", "cifs": "helper", "ksmbd": "smbdirect"},
         "ours": {"cifs": "smbdirect", "ksmbd": "smbdirect"}}
OURS, OWN = (dict.fromkeys(NAMES, origin) for origin in ("ours", "own"))


@pytest.fixture(scope="module")
def guest():
    with lab.Guest(lab.kernel("fast"), driver=None) as guest:
        guest.run("rmmod siw")
        yield guest


@pytest.fixture(scope="module")
def stubs(guest):
    files = {}
    for origin, needs in NEEDS.items():
        names = sorted({*NAMES, *needs})
        files[f"{origin}/Kbuild"] = "".join(f"obj-m += {name}.o\n" for name in names)
        for name in names:
            files[f"{origin}/{name}.c"] = STUB.format(origin=origin, name=name,
                                                      needs=needs.get(name, name))
    files["ours/smbdirect.c"] += ('MODULE_VERSION("1.1.0");\nstatic char *allow;\n'
                                  "module_param(allow, charp, 0444);\n")
    folder = lab.CACHE / "builds" / f"stubs-{guest.kernel.path.name}"
    key = host.digest(*files.values(), str((guest.kernel.path / "linux").stat().st_mtime_ns))
    with host.locked(folder):
        if not host.holds(folder / "built", key):
            shutil.rmtree(folder, ignore_errors=True)
            write(folder, files)
            for origin in NEEDS:
                host.run(*guest.kernel.make(f"M={folder / origin}", "KCFLAGS=-g0", "modules"))
            (folder / "built").write_text(key)
    return folder


class Tree:
    """A root with the kernel's own modules, and beside it a set to install."""

    def __init__(self, guest, stubs, name):
        self.guest = guest
        self.root = guest.shared / name
        self.release = guest.out("uname -r")
        self.modules = self.root / "lib/modules" / self.release
        self.installed = self.modules / "updates/smbdirect"
        self.set = self.root / "set"
        for origin, folder in (("own", self.modules / "kernel/fs"), ("ours", self.set)):
            folder.mkdir(parents=True)
            for module in (stubs / origin).glob("*.ko"):
                shutil.copy(module, folder)
        write(self.modules, {"modules.order": "".join(
            f"kernel/fs/{name}.ko\n" for name in (*NAMES, "helper"))})
        self.depmod()

    def depmod(self):
        host.run("depmod", "-b", self.root, self.release)

    def install(self, remove=False, faults=None):
        env = host.environment() | {"DESTDIR": str(self.root)}
        if faults:
            env["PATH"] = f"{faults.folder}:{env['PATH']}"
        return subprocess.run(
            [SCRIPTS / "install-set", self.guest.kernel.path, *([] if remove else [self.set])],
            env=env, capture_output=True, text=True)

    def run(self, command, check=True):
        """Run a command with a modprobe that sees only this root."""
        return self.guest.run(f"""
            echo 3 >/proc/sys/vm/drop_caches
            mkdir -p /tmp/rules; cat {self.root}/lib/modprobe.d/*.conf 2>/dev/null |
                sed 's|=/lib/|={self.root}/lib/|' >/tmp/rules/all.conf
            export MODPROBE_OPTIONS='-d {self.root} -C /tmp/rules'
            {command}""", check=check)

    def load(self, command="modprobe -a siw cifs ksmbd", parameter="origin"):
        """Return a parameter of each module that the command loads into an empty kernel."""
        files = " ".join(f"{name}/parameters/{parameter}" for name in NAMES)
        lines = self.run(f"""
            rmmod cifs ksmbd smbdirect siw helper 2>/dev/null || true
            {command} || exit
            cd /sys/module; grep -sH . {files} || true""").stdout.split()
        return {line.split("/")[0]: line.split(":")[1] for line in lines}

    def state(self):
        return host.digest(*(part for path in sorted((self.root / "lib").rglob("*"))
                             if path.is_file() and "/.smbdirect-" not in str(path)
                             for part in (path, path.read_bytes())))

    def refuse(self, name="*"):
        """Have the kernel refuse our modules."""
        for module in self.installed.glob(f"{name}.ko"):
            module.write_bytes(module.read_bytes().replace(
                f"vermagic={self.release[0]}".encode(), b"vermagic=0"))


@pytest.fixture
def tree(guest, stubs, request):
    return Tree(guest, stubs, host.digest(request.node.name))


def test_the_kernel_s_own_load_while_it_refuses_ours(tree):
    assert tree.load() == OWN
    assert tree.install().returncode == 0
    assert tree.load() == OURS
    tree.refuse()
    assert tree.load() == OWN
    assert "smbdirect: not using our smbdirect: " in tree.guest.out("dmesg")
    for module in tree.set.iterdir():
        shutil.copy(module, tree.installed)
    assert tree.load() == OURS
    assert tree.install(remove=True).returncode == 0
    assert tree.load() == OWN


@pytest.mark.parametrize("name", ["cifs", "ksmbd", "siw"])
def test_one_module_that_is_refused_or_gone(tree, name):
    assert tree.install().returncode == 0
    tree.refuse(name)
    assert tree.load() == OURS | {name: "own"}
    (tree.installed / f"{name}.ko").unlink()
    assert tree.load() == OURS | {name: "own"}


def test_a_set_without_siw_and_a_kernel_without_it(tree):
    assert tree.install().returncode == 0
    (tree.set / "siw.ko").unlink()
    assert tree.install().returncode == 0
    assert tree.load() == OURS | {"siw": "own"}
    (tree.modules / "kernel/fs/siw.ko").unlink()
    assert tree.install().returncode == 0
    assert tree.load("! modprobe siw && modprobe cifs") == {"smbdirect": "ours", "cifs": "ours"}


def test_a_kernel_without_an_smbdirect_of_its_own(tree):
    (tree.modules / "kernel/fs/smbdirect.ko").unlink()
    assert tree.install().returncode == 0
    tree.refuse()
    assert tree.load("modprobe cifs") == {"cifs": "own"}
    done = tree.run("modprobe smbdirect", check=False)
    assert done.returncode and "smbdirectctl doctor" in done.stderr


@pytest.mark.parametrize("refused", [False, True], ids=["ours", "own"])
def test_parameters_and_the_administrator_s_rules_hold(tree, refused):
    assert tree.install().returncode == 0
    if refused:
        tree.refuse()
    write(tree.root, {"lib/modprobe.d/local.conf": "options smbdirect number=1\n"
                      "options ksmbd number=2\ninstall siw /bin/false\n"})
    assert tree.load("modprobe cifs number=3 && modprobe ksmbd && ! modprobe siw", "number") == {
        "smbdirect": "1", "ksmbd": "2", "cifs": "3"}


def test_the_transport_takes_its_options_under_its_second_name(tree):
    module = (tree.set / "smbdirect.ko").rename(tree.set / "smbdirect_standalone.ko")
    for name in ("cifs", "ksmbd"):
        (tree.set / f"{name}.ko").unlink()
    assert module.exists() and tree.install().returncode == 0
    write(tree.root, {"lib/modprobe.d/local.conf": "options smbdirect NUMBER=7\n"})
    # The stand-in keeps its first name inside.
    assert tree.load("modprobe smbdirect_standalone", "number") == {"smbdirect": "7"}
    write(tree.root, {"lib/modprobe.d/local.conf": "options smbdirect allow=192.0.2.0/24\n"})
    assert "ignores allow" in tree.run("rmmod smbdirect; modprobe smbdirect").stderr


def test_our_consumers_never_join_another_smbdirect(tree):
    assert tree.install().returncode == 0
    assert tree.load(f"insmod {tree.modules}/kernel/fs/smbdirect.ko; modprobe -a cifs ksmbd") == {
        "smbdirect": "own", "cifs": "own", "ksmbd": "own"}


@pytest.mark.parametrize("changed", ["kernel/fs/cifs.ko", "updates/ib_core.ko"],
                         ids=["rebuilt kernel", "vendor's RDMA stack"])
def test_a_set_that_is_out_of_date_is_passed_over(tree, changed):
    assert tree.install().returncode == 0
    if not (tree.modules / changed).exists():
        shutil.copy(tree.modules / "kernel/fs/helper.ko", tree.modules / changed)
    with open(tree.modules / changed, "ab") as module:
        module.write(b"mended")
    tree.depmod()
    assert "has changed" in host.run(tree.installed / "load", "--obstacle")
    assert tree.load("modprobe -a siw ksmbd") == {"smbdirect": "own", "ksmbd": "own", "siw": "own"}
    assert tree.install(remove=True).returncode == 0
    assert (tree.modules / changed).read_bytes().endswith(b"mended")


def test_any_step_may_fail_or_be_killed(tree, tmp_path):
    faults = Faults(tmp_path / "faults")
    loads = {}
    for installed, remove in ((False, False), (True, False), (True, True)):
        assert tree.install(remove=not installed).returncode == 0
        start = shutil.copytree(tree.root / "lib", tmp_path / f"{installed}-{remove}")
        for how in ("fail", "kill"):
            for step in itertools.count(1):
                shutil.rmtree(tree.root / "lib")
                shutil.copytree(start, tree.root / "lib")
                faults.arm(step, how)
                done = tree.install(remove, faults)
                if len(faults.calls()) < step:
                    break
                where = f"{how} at {faults.calls()[step - 1]}: {done.stderr}"
                if (state := tree.state()) not in loads:
                    loads[state] = tree.load()
                assert loads[state] in (OURS, OWN), where
                assert done.returncode or loads[state] == (OWN if remove else OURS), where
            assert done.returncode == 0 and step > 5
    assert OURS in loads.values() and OWN in loads.values()
