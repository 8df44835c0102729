# SPDX-License-Identifier: GPL-2.0
"""smbdirect_socket.ko. Most cases are in sockets/, and run inside one guest."""

import re
from pathlib import Path

import pytest

import lab

FOLDER = Path(__file__).with_name("sockets")
CASES = [f"{path.stem}.{name}" for path in sorted(FOLDER.glob("[a-z]*.py"))
         for name in re.findall(r"^def case_(\w+)", path.read_text(), re.MULTILINE)]
SITES = (("checked", "rxe"), ("fast", "siw"), ("lts", "rxe"))


@pytest.fixture(scope="module", params=[
    pytest.param(site, id="-".join(site), marks=pytest.mark.xdist_group(f"socket-{site[0]}"))
    for site in SITES])
def guest(request):
    kernel, driver = request.param
    with lab.Guest(lab.build(lab.kernel(kernel)), driver, kmemleak=True,
                   args=["hardened_usercopy=on"]) as made:
        made.load("smbdirect_socket")
        yield made
        made.assert_clean()
        assert "Attempt to release" not in made.log()


@pytest.mark.parametrize("case", CASES)
def test_socket(guest, case):
    guest.run(f"PYTHONPATH={FOLDER.parent} python3 -m sockets {guest.address} {case}", 240)


def test_nobody_can_have_the_module_loaded():
    module = lab.build(lab.kernel("fast")).module("smbdirect_socket")
    assert lab.host.run("modinfo", "-F", "depends", module).strip() == "smbdirect"
    assert not lab.host.run("modinfo", "-F", "alias", module)


def test_the_manuals_examples():
    examples = lab.ROOT / "Documentation/examples/socket"
    server = lab.program("reverse", examples / "reverse.c", flags=["-Iinclude/uapi"])
    with lab.pair(lab.build(lab.kernel("fast"))) as (one, two):
        for guest in (one, two):
            guest.load("smbdirect_socket")
        two.start(f"exec {server}").expect("listening")
        assert one.out(f"python3 {examples}/ask.py {two.address} stressed") == "desserts"
