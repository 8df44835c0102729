# SPDX-License-Identifier: GPL-2.0
"""The benchmark runs, checks its data and judges fairly. No test here depends on speed."""

import re
from dataclasses import replace

import pytest

import lab
from bench import counts, doc, plan, report, results, rig
from bench.results import Results

pytestmark = pytest.mark.xdist_group("bench")

SPOIL = "/sys/module/smbdirect_bench/parameters/spoil"


@pytest.fixture(scope="module")
def bench():
    with rig.booted(rig.build(), plan.SETUPS["rxe"]) as running:
        yield running


@pytest.mark.parametrize("name", plan.WORKLOADS)
@pytest.mark.parametrize("contender", [plan.MAINLINE, plan.FLOOR, plan.OURS])
def test_bench_moves_the_data_in_few_packets(bench, contender, name):
    load = plan.WORKLOADS[name]
    bench.use(contender)
    packets = bench.measure(load, 0.1)["packets"]

    # The data in 4 KiB packets, and a request. Acknowledgements come on top.
    assert packets > load.size / 4096 + 1
    if load.packets:
        # That mainline exceeds the ceiling shows that the modules were really swapped.
        assert (packets <= load.packets) == (contender != plan.MAINLINE), packets


@pytest.mark.parametrize("name, size", [("small-1", 64), ("inline-128k", 128 * 1024 - 128),
                                        ("write-4k-1", 4096), ("read-4k-32", 4096)])
def test_bench_notices_one_wrong_bit(bench, name, size):
    bench.use(plan.OURS)
    bench.client.run(f"echo {size} >{SPOIL}")
    try:
        with pytest.raises(lab.GuestError, match=r"failed: -(74|EBADMSG)\s*$"):
            bench.measure(plan.WORKLOADS[name], 0.01)
    finally:
        bench.client.run(f"echo 0 >{SPOIL}")


def test_bench_counts_on_the_model_card_meet_their_targets():
    with rig.booted(rig.build(), plan.SETUPS["counts"]) as card:
        card.use(plan.OURS)
        found = counts.per_operation(card) | {"mrs": counts.mrs_after_idling(card)}
        assert {name: found[name] for name, target in plan.FIGURES["counts"].items()
                if not target.allows(found[name])} == {}

        # A linear megabyte is one entry in one WR, and the server needs no MR for it.
        for name, kind in (("write-alone", "write"), ("read-alone", "read")):
            sample = card.measure(plan.HOST_LOADS[name], 0.02)
            assert (sample[f"server_{kind}"], sample["server_reg_mr"]) == (1, 0)
        assert card.measure(plan.HOST_LOADS["fragment"], 0.02)["server_send"] >= 1


def runs(ours, packets=50):
    rates = {plan.MAINLINE: [50] * len(ours), plan.FLOOR: [100] * len(ours), plan.OURS: ours}
    return {name: [{"rate": rate, "packets": packets} for rate in rates[name]] for name in rates}


@pytest.mark.parametrize("loads, target, expected", [
    ([runs([91, 92, 95] * 8 + [10])], (0.9,), "0.9: met"),
    ([runs([85, 88, 89] * 8 + [900])], (0.9,), "0.9: MISSED"),
    ([runs([70, 80, 92, 110, 120])], (0.9,), "0.9: inconclusive"),
    ([runs([200] * 4)], (0.9,), "0.9: inconclusive"),
    ([runs([200] * 9, packets=61)], (0.9, 60), "0.9, 60 packets: MISSED"),
    ([runs([49] * 9)], (), "level: met"),
    ([runs([41.5] * 9)], (), "level: MISSED"),
    ([runs([25, 30, 35, 40, 41.5, 60, 70, 75, 80])], (), "level: inconclusive"),
    ([runs([80] * 9), runs([115] * 9)], (0.95,), "0.95: met"),
    ([runs([50] * 9), runs([150] * 9)], (0.95,), "0.95: MISSED"),
])
def test_bench_judges_by_the_confidence_interval(loads, target, expected):
    assert report.verdict(loads, *target) == expected


def test_bench_publishes_only_full_runs_on_a_quiet_host():
    full = Results("card", "a host", rounds=21, seconds=0.1, busy=0.02, samples={
        name: dict.fromkeys(plan.contenders("card"), []) for name in plan.WORKLOADS})
    assert full.publishable
    for flaw in ({"busy": 1.0}, {"rounds": 20}, {"seconds": 0.05}, {"samples": {"small-1": {}}}):
        assert not replace(full, **flaw).publishable, flaw


@pytest.mark.parametrize("part", doc.TABLES)
def test_bench_has_a_place_for_each_table_in_its_page(part):
    once = doc.fill(doc.PAGE.read_text(), part, r"first \1")
    assert r"first \1" in once
    assert doc.fill(once, part, "second") == once.replace(r"first \1", "second")


def full_run(part, ours=321):
    setup = plan.SETUPS[part]
    costs = dict.fromkeys([*report.COSTS, *report.CARD_COSTS, "host_us", "client", "server",
                           "client_queues", "server_queues", "value", "sends"], 1)
    return Results(part, "a host", setup.rounds, setup.seconds, 0, {
        workload: {name: [{"rate": ours if name == plan.OURS else 100, **costs}] * setup.rounds
                   for name in plan.contenders(part) if plan.takes_part(name, workload)}
        for workload in plan.titles(part)})


def section(text, part):
    return re.search(rf"begin {part}\b.*?\n\n(.*?)\n\n[^\n]*end {part}\b", text, re.DOTALL)[1]


def check_readme_repeats_the_page():
    page, readme = (section(path.read_text(), "card") for path in (doc.PAGE, doc.README))
    rows, caption = readme.split("\n\n")
    assert page.startswith(caption)
    shares = {title: f"{ours} | {mainline}" for title, ours, mainline in re.findall(
        r"^(.*flight|.*loads) +[\d,.]* +([\d.]+) \(\S+ +([\d.]+) \(", page, re.MULTILINE)}
    titles = [plan.WORKLOADS[name].title for name in report.HEADLINES] + [report.MEAN]
    assert rows.splitlines()[2:] == [f"| {title} | {shares[title]} |" for title in titles]


def skip_unless_measured(part):
    if section(doc.PAGE.read_text(), part) == "Not measured yet.":
        pytest.skip(f"the page has no figures for {part}: run make bench and make bench-doc")


def test_bench_readme_repeats_the_page():
    skip_unless_measured("card")
    check_readme_repeats_the_page()


@pytest.mark.parametrize("part", doc.TABLES)
def test_bench_page_has_each_table_as_it_would_be_written(part):
    def outline(text):
        caption, *rest = text.split("\n\n")
        assert re.search(r";\s.*,\s\d{4}-\d\d-\d\d\.$", caption, re.DOTALL), "no host and date"
        return re.sub(r"[\d.,=~\s]+", " ", " ".join(rest))

    skip_unless_measured(part)
    parts = [full_run(name) for name in doc.TABLES[part]]
    written = doc.render(part, parts)
    assert "Target" not in written and "Target" in report.render(parts[0])
    assert outline(section(doc.PAGE.read_text(), part)) == outline(written)


def test_bench_page_marks_a_noisy_link():
    noisy = full_run("siw")
    noisy.samples["small-1"][plan.OURS] = [{"rate": rate} for rate in range(40, 130, 10)]
    assert re.findall(r"~\S+ / \S+", report.links([noisy, full_run("rxe")])) == ["~0.80 / 1.00"]


def test_bench_doc_rewrites_only_what_was_measured(tmp_path, monkeypatch):
    before = {}
    for name in ("PAGE", "README"):
        before[name] = getattr(doc, name).read_text()
        monkeypatch.setattr(doc, name, tmp_path / name)
        (tmp_path / name).write_text(before[name])
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    beside_another = full_run("card")
    for samples in beside_another.samples.values():
        samples[plan.BEFORE] = samples[plan.OURS]
    beside_another.save().rename(tmp_path / "card-20010203-040506.json")
    replace(full_run("card", ours=999), busy=1).save()
    replace(full_run("siw"), rounds=1).save()

    doc.write()

    for name, old in before.items():
        new = (tmp_path / name).read_text()
        figures = section(new, "card")
        assert "3.21" in figures and "a host, 2001-02-03." in " ".join(figures.split())
        assert "before" not in figures
        assert new.replace(figures, section(old, "card"), 1) == old
    check_readme_repeats_the_page()
