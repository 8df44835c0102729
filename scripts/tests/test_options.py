# SPDX-License-Identifier: GPL-2.0
"""A line in modprobe.d acts like its clean form, or RDMA is closed and doctor names the line."""

import json
import re
import subprocess

import pytest

import lab
from diagnosis import only
from lab import host, smb

pytestmark = pytest.mark.xdist_group("options")

PARAMETERS = "/sys/module/smbdirect/parameters"
RULES = "/tmp/rules"
FILE = f"{RULES}/mine.conf"
# The guest itself, at 192.0.2.1, is the stranger.
NET = "192.0.2.128/25"
LIKE_CLEAN = {
    "case": f"OPTIONS SMBDirect ALLOW={NET} Max-Memory=4gb",
    "spaces": f"\t options  smbdirect allow = {NET}\tmax_memory= 4 G ",
    "CRLF": f"# Storage\r\noptions smbdirect allow={NET} \\\r\n  max_memory=4G\r",
    "quotes": f"options smbdirect allow=\"{NET}, \" max_memory='4G'",
    "comments": f"options smbdirect max_memory=4G # Bob's (new) limit\n"
                f"options smbdirect allow={NET} # was allow=0.0.0.0/0",
    "continued comments": f"# Limits \\\noptions smbdirect max_memory=4G # all \\\n allow={NET}",
    "byte order mark": f"\ufeffoptions smbdirect allow={NET} max_memory=4G",
    "other modules": f"options smbdirect allow={NET} max_memory=4G\noptions other allow=1 tos=x\n"
                     "blacklist smbdirect_perf\noptions smbdirect_socket group=4",
}
MISTAKES = {
    "netmask": "options smbdirect allow=192.0.2.128/255.255.255.128",
    "fraction": f"options smbdirect allow={NET} max_memory=1.5G",
    "name": f"options smbdirect alow={NET}",
    "no value": "options smbdirect allow=",
    "no equals sign": f"options smbdirect advertise=1 alow {NET}",
    "keyword": f"option smbdirect allow={NET}",
    "module": f"options smbdirct allow={NET}",
    "wrong module": f"options ksmbd allow={NET}",
    "semicolon": f"options smbdirect allow={NET};198.51.100.0/24",
}


class Site:
    """A guest whose modprobe finds the kernel's own modules, and ours as the package has them."""

    def __init__(self, guest):
        self.guest = guest
        root, ours = guest.shared / "root", guest.shared / "set"
        self.root, release = root, guest.out("uname -r")
        own = root / "lib/modules" / release
        for folder in (own / "kernel", ours):
            folder.mkdir(parents=True)
        stock = [path for name, path in lab.mainline(guest.kernel).modules.items()
                 if name not in ("cifs", "siw", "bonding")]
        for path in stock:
            host.run("strip", "-g", "-o", own / "kernel" / path.name, path)
        (own / "modules.order").write_text("".join(f"kernel/{path.name}\n" for path in stock))
        for name in ("smbdirect", "ksmbd"):
            host.run("strip", "-g", "-o", ours / f"{name}.ko", guest.build.module(name))
        host.run("depmod", "-b", root, release)
        subprocess.run([lab.ROOT / "scripts/package/install-set", guest.kernel.path, ours],
                       check=True, env=host.environment() | {"DESTDIR": str(root)})
        self.shell = f"export MODPROBE_OPTIONS='-d {root} -C {RULES}'; "
        guest.run(f"mkdir {RULES}; sed 's|=/lib/|={root}/lib/|' {root}/lib/modprobe.d/*.conf "
                  f">{RULES}/zz.conf; : >/tmp/cmdline; mount -n --bind /tmp/cmdline /proc/cmdline")

    def load(self, text="", cmdline="", words="smbdirect"):
        """Return the parameters of the smbdirect that modprobe loads, which must be ours."""
        self.guest.run(f"cat >{FILE}", input=text + "\n")
        shown = self.guest.run(
            f"{self.shell} cat >/tmp/cmdline; [ ! -e /sys/module/smbdirect ] || rmmod smbdirect; "
            f"modprobe {words}; cd {PARAMETERS}; grep -a '' *", input=cmdline + "\n").stdout
        return dict(line.split(":", 1) for line in shown.splitlines())

    def doctor(self):
        return self.guest.run(f"{self.shell}{self.guest.build.tool} doctor --json", check=False)

    def finding(self):
        return only(json.loads(self.doctor().stdout)["findings"], check="options")


@pytest.fixture(scope="module")
def site():
    with lab.Guest(lab.build(lab.kernel("fast"))) as guest:
        yield Site(guest)


@pytest.fixture(scope="module")
def clean(site):
    values = site.load(f"options smbdirect allow={NET} max_memory=4G")
    assert (values["allow"], values["max_memory"]) == (NET, str(4 << 30))
    assert not values.get("closed")
    return values


@pytest.mark.parametrize("form", LIKE_CLEAN)
def test_a_line_acts_like_its_clean_form(site, clean, form):
    assert site.load(LIKE_CLEAN[form]) == clean


@pytest.mark.parametrize("form", MISTAKES)
def test_a_mistake_closes_rdma(site, form):
    assert site.load(f"# Storage\n{MISTAKES[form]}")["closed"].startswith(f"{FILE} line 2: ")


def test_a_list_in_a_file_that_modprobe_passes_over(site, clean):
    line = f"options smbdirect allow={NET} max_memory=4G"
    site.guest.run(f"echo {line} >{RULES}/old.conf.bak")
    assert not site.load()["closed"]
    site.guest.run(f"mv {RULES}/old.conf.bak {RULES}/list.conf.txt")
    try:
        assert site.load()["closed"].startswith(f"{RULES}/list.conf.txt: ")
        assert site.load(line) == clean
    finally:
        site.guest.run(f"rm {RULES}/list.conf.txt")


def test_every_parameter_in_capitals_and_with_a_bad_value(site):
    module = site.guest.build.module("smbdirect")
    names = set(re.findall(r"(?m)^\w+", host.run("modinfo", "-p", module))) - {"closed"}
    defaults = site.load()
    assert len(names) > 10 and names == set(defaults) - {"closed"}
    good = {}
    for name in sorted(names):
        good[name] = site.guest.out(
            f"cd {PARAMETERS}; for value in {NET} 100 200 65536 0; do "
            f"echo $value 2>/dev/null >{name} && [ \"$(cat {name})\" != '{defaults[name]}' ] && "
            f"break; done; cat {name}")
        assert good[name] != defaults[name]
    typed = "".join(f"options smbdirect {name.upper()} = {good[name]}\r\n" for name in names)
    assert site.load(typed) == defaults | good
    for name in names:
        values = site.load(f"options smbdirect {name}=1.5G")
        assert values["closed"].startswith(f"{FILE} line 1: ") and name in values["closed"]


def test_the_command_lines_of_the_kernel_and_of_modprobe(site, clean):
    for cmdline in (f"ro SMBDirect.ALLOW={NET} quiet smbdirect.max_memory=4G",
                    f'smbdirect.allow= {NET} "smbdirect.max_memory=4 G" root=/dev/sda1'):
        assert site.load("options smbdirect allow=0.0.0.0/0", cmdline) == clean
    for cmdline in ("smbdirect.allow= quiet", f"smbdirect.alow={NET}", f"smbdirect_allow={NET}",
                    f"smdirect.allow={NET}", "smbdirect.max_memory=1.5G"):
        assert site.load("", cmdline)["closed"].startswith("the kernel's command line: ")
    assert site.load("options smbdirect max_memory=4G", words=f"smbdirect ALLOW={NET}") == clean
    assert site.load(words=f"smbdirect alow={NET}")["closed"].startswith("modprobe's command line")


def test_reading_the_files_again_opens_only_what_they_closed(site):
    again = (f"{site.shell}$(dirname $(modinfo -b {site.root} -n smbdirect))/load --apply || true; "
             f"cat {PARAMETERS}/closed")
    site.load("options smbdirect closed=maintenance")
    assert site.guest.out(again) == "maintenance"
    site.load("options smbdirect tos=high", words="smbdirect allow=192.0.2.0/33")
    site.guest.run(f": >{FILE}")
    assert site.guest.out(again).startswith("modprobe's command line: ")
    assert not site.finding()["commands"]


def test_closed_rdma_leaves_tcp_and_doctor_names_the_line(site):
    guest = site.guest
    site.load("options smbdirect max_memory=1.5G", words="ksmbd")
    server = smb.Server(guest)
    assert smb.mount(guest, guest.address, check=False).returncode
    guest.run(f"mount.cifs //{guest.address}/share {smb.MOUNT} -o user={smb.USER},"
              f"pass={smb.PASSWORD}; umount {smb.MOUNT}")
    finding = site.finding()
    assert finding["level"] == "fail" and f"{FILE} line 1: max_memory=1.5G" in finding["summary"]
    assert "whole number" in finding["summary"] + finding["advice"]

    guest.run(f"sed -i s/1.5G/1536M/ {FILE}; {site.shell}" + "; ".join(finding["commands"]))
    with smb.mounted(guest, guest.address):
        assert guest.out(f"cat {PARAMETERS}/max_memory") == str(1536 << 20)
    guest.run(f"echo options smbdirect alow={NET} >>{FILE}")
    finding = site.finding()
    assert finding["level"] == "warn" and f"{FILE} line 2: " in finding["summary"]
    server.stop()
    guest.unload("cifs", "ksmbd")
