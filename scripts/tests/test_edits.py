# SPDX-License-Identifier: GPL-2.0
"""The edits to the kernel's cifs, ksmbd, siw and rxe check the source that they are given."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest

import lab
from lab import host, kernels
from package import edits

OURS = lab.ROOT / "smbdirect/consumers"
FAULTS = sorted(OURS.glob("edits/*.edit"))
GLUE = sorted(OURS.glob("glue/*.edit"))
# Each edit is needed by one of these releases or by the lab's two, except for BEFORE_6_12.
EARLIER = ("6.12.8", "7.2.6")
# package_scenario.py boots Linux 6.1, which needs the first. The others have tests below.
BEFORE_6_12 = {"ksmbd-no-oplock", "cifs-iterator", "cifs-writeback-requeue", "cifs-writeback-retry"}
REPLACED = {"cifs.c": "client/smbdirect.c", "cifs.h": "client/smbdirect.h",
            "ksmbd.c": "server/transport_rdma.c"}
EDIT = """# Required: it crashes
Free it once

== sound: nothing is freed
lacks a.c:stop free\\(

== fault
@@ a.c:stop
 \tfree(p);
+\tp = NULL;
@@ a.c:stop
-\tif (p) {
-... fcf77c14cab8
-\t}
+\tdone();
"""
OTHER = "void stop(void);\nvoid start(void)\n{\n\tfree(p);\n}\n\nstatic void\nstop(void)\n"
FAULTY = "{\n    free(p);\n\tif (p) {\n\t\tone();\n\t\ttwo();\n\t}\n}\n"
MENDED = "{\n    free(p);\n\tp = NULL;\n\tdone();\n}\n"


def edit(*arguments):
    return subprocess.run([sys.executable, "-I", lab.ROOT / "scripts/package/edits.py",
                           *arguments], capture_output=True, text=True)


def edit_sample(folder, body, text=EDIT):
    (folder / "a.c").write_text(OTHER + body)
    (folder / "sample.edit").write_text(text)
    done = edit(folder, folder / "sample.edit")
    return done, (folder / "a.c").read_text().removeprefix(OTHER)


@pytest.mark.parametrize("before, outcome, after", [
    (FAULTY, "applied sample", MENDED),
    (MENDED, "skipped sample: already mended", MENDED),
    ("{\n}\n", "skipped sample: nothing is freed", "{\n}\n"),
], ids=["faulty", "mended", "absent"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_edit_is_applied_only_where_the_fault_is(tmp_path, before, outcome, after, newline):
    done, result = edit_sample(tmp_path, before, EDIT.replace("\n", newline))
    assert (done.returncode, done.stdout, result) == (0, f"{outcome}\n", after)


@pytest.mark.parametrize("body", [
    FAULTY.replace("if (p)", "if (q)"),
    FAULTY.replace("\tif", "\tfree(p);\n\tif"),
    FAULTY.replace("\tif", "\tp = NULL;\n\tif"),
    ";\n",
    FAULTY.replace("\t\ttwo", "\t\tcheck();\n\t\ttwo"),
    FAULTY.replace("    free(p);", "\tif (mine)\n\t\tfree(p);"),
    "{\n/*\n" + MENDED[2:-2] + "*/\n\tfree(q);\n}\n",
], ids=["changed", "ambiguous", "half mended", "function gone", "line added", "condition added",
        "mended in a comment"])
def test_edit_that_does_not_fit_names_itself_and_changes_nothing(tmp_path, body):
    done, result = edit_sample(tmp_path, body)
    assert (done.returncode, result) == (1, body)
    assert "the edit sample does not fit" in done.stderr
    done, result = edit_sample(tmp_path, body, EDIT.partition("\n")[2])
    assert (done.returncode, done.stdout[:15], result) == (0, "misfit sample: ", body)


@pytest.mark.parametrize("probe, line, outcome", [
    ("has a.c:stop safe", "\tsafe();", "skipped"),
    ("has a.c:stop safe", "\t/* Not\n\t * safe. */", "applied"),
    ("has a.c:stop safe", "\t// Not safe.", "applied"),
    ("has a.c:stop safe", '\tlog("/*"); safe(); log("*/");', "skipped"),
    ("lacks a.c:stop risky", "\t/* Once risky. */", "skipped"),
])
def test_probes_do_not_see_comments(tmp_path, probe, line, outcome):
    done, _ = edit_sample(tmp_path, FAULTY.replace("{\n", f"{{\n{line}\n", 1),
                          EDIT.replace("lacks a.c:stop free\\(", probe))
    assert done.stdout.split()[0] == outcome


def test_the_lines_that_are_cut_are_those_that_were_matched(tmp_path):
    """The closing brace comes twice, and only the second has the hunk's last line after it."""
    seen = edits.digest(["one();", "}", "two();"])
    text = f"Title\n== fault\n@@ a.c:stop\n-\tif (p) {{\n-... {seen}\n-\t}}\n \tend();\n"
    _, result = edit_sample(tmp_path, "{\n\tif (p) {\n\tone();\n\t}\n\ttwo();\n\t}\n\tend();\n}\n",
                            text)
    assert result == "{\n\tend();\n}\n"


@pytest.mark.parametrize("header, flags, status, added", [
    ("# Group: other", (), 0, "ab"), ("# Group: pair", (), 0, "b"),
    ("# Required: why", (), 1, ""), ("# Group: other", ("--required",), 0, "b"),
], ids=["alone", "in a group", "required", "only the required"])
def test_what_a_misfit_takes_with_it(tmp_path, header, flags, status, added):
    (tmp_path / "a.c").write_text("end\n")
    for name, first, old in (("a", "# Group: pair", "end"), ("b", "# Required: why", "end"),
                             ("c", header, "gone")):
        (tmp_path / name).write_text(f"{first}\nTitle\n== fault\n@@ a.c\n+{name}\n {old}\n")
    done = edit(*flags, tmp_path, *(tmp_path / name for name in "abc"))
    assert (done.returncode, (tmp_path / "a.c").read_text().split()) == (status, [*added, "end"])
    assert status or done.stdout.count("misfit ") == 3 - len(added)


def test_mistake_in_an_edit_is_reported_with_its_line(tmp_path):
    done, result = edit_sample(tmp_path, FAULTY, EDIT.replace("lacks", "lakcs"))
    assert (done.returncode, result) == (1, FAULTY)
    assert "sample.edit:5:" in done.stderr
    done, result = edit_sample(tmp_path, FAULTY, EDIT.replace("Required", "Requried"))
    assert (done.returncode, result) == (1, FAULTY) and "Requried" in done.stderr


@pytest.mark.parametrize("path", FAULTS, ids=lambda path: path.stem)
def test_edit_explains_its_fault(path):
    assert re.match(r"(?s)(#[^\n]*\n)+[^\n]+\n\n.+\nTo reproduce.+\n== ", path.read_text())
    assert path.name.split("-")[0] in ("cifs", "ksmbd", "siw", "rxe")


def test_every_edit_is_needed_somewhere_and_skipped_the_second_time(tmp_path):
    applied = set()
    for source in (kernels.source(kernels.CURRENT), kernels.source(kernels.LTS),
                   *map(kernels.excerpt, EARLIER)):
        tree = tmp_path / source.name
        for part in ("fs/smb", "drivers/infiniband/sw"):
            shutil.copytree(source / part, tree / part)
        paths = FAULTS if (source / "fs/smb/smbdirect").exists() else GLUE + FAULTS
        if paths != FAULTS:
            for ours, theirs in REPLACED.items():
                shutil.copy(OURS / ours, tree / "fs/smb" / theirs)
        first, second = edit(tree, *paths), edit(tree, *paths)
        assert first.returncode == second.returncode == 0, first.stderr + second.stderr
        outcomes = [{line.split()[0] for line in done.stdout.splitlines()}
                    for done in (first, second)]
        # The lab's sources need every fix. An earlier one may go without an optional one.
        allowed = {"skipped", "misfit"} if source.name in EARLIER else {"skipped"}
        assert outcomes[0] - allowed == {"applied"} and outcomes[1] <= allowed, first.stdout
        applied |= set(re.findall(r"^applied (.*)", first.stdout, re.MULTILINE))
    assert applied == {path.stem for path in GLUE + FAULTS} - BEFORE_6_12


@pytest.mark.parametrize("zeroing, status", [("iov_iter_zero(rest);", 0), ("", 1)],
                         ids=["known", "unknown"])
def test_a_cifs_that_counts_on_a_used_iterator_is_edited_or_refused(tmp_path, zeroing, status):
    """As in 6.8, which Debian's archive does not have."""
    folder = tmp_path / "fs/smb/client"
    folder.mkdir(parents=True)
    for name, function, body in (
        ("smb2pdu.c", "smb2_async_writev", "rqst.rq_iter = wdata->iter;"),
        ("transport.c", "cifs_readv_receive",
         "data_len = server->ops->read_data_length(buf, use_rdma_mr);"),
        ("file.c", "cifs_readahead_complete", zeroing),
        *(("file.c", f"cifs_resend_{data}",
           f"{data}->mr->need_invalidate = true;\n\tsmbd_deregister_mr({data}->mr);")
          for data in ("wdata", "rdata")),
    ):
        with open(folder / name, "a") as file:
            file.write(f"int {function}(void)\n{{\n\t{body}\n}}\n")
    assert edit(tmp_path, OURS / "glue/cifs-iterator.edit").returncode == status
    for name, call in (("smb2pdu.c", "iov_iter_truncate"), ("transport.c", "iov_iter_advance")):
        assert (call in (folder / name).read_text()) != bool(status)


def test_a_cifs_that_writes_back_by_itself_is_edited(tmp_path):
    """As in 6.8. Only the lines that the edits look for are here."""
    step = "fpos += cur_len;\nrest_len -= cur_len;\n"
    file = tmp_path / "fs/smb/client/file.c"
    file.parent.mkdir(parents=True)
    bodies = {
        "cifs_writev_requeue": f"if (is_retryable_error(rc))\ncontinue;\n{step}break;\n{step}",
        "cifs_write_back_from_locked_folio":
            "goto err_xid;\nif (rc != 0)\ngoto err_close;\ngoto err_uncredit;\ngoto err_close;",
        "cifs_writepages_begin":
            "ret = cifs_write_back_from_locked_folio(mapping, wbc, xas, folio, start, end);",
        "cifs_flush": "rc = filemap_check_wb_err(file->f_mapping, 0);"}
    file.write_text("".join(f"int {name}(void)\n{{\n{textwrap.indent(body, ' ')}\n}}\n"
                            for name, body in bodies.items()))
    assert edit(tmp_path, *OURS.glob("edits/cifs-writeback-*")).stdout.count("applied") == 2
    assert [file.read_text().count(text) for text in ("fpos +=", "folio_unlock", "search_again")
            ] == [1, 3, 1]


def test_a_ksmbd_that_frees_every_transport_as_tcps_passes_over_ours(tmp_path):
    """As in 6.12.26 to .34, which Debian's archive does not have."""
    folder = shutil.copytree(kernels.source(kernels.LTS) / "fs/smb/server",
                             tmp_path / "fs/smb/server")
    (folder / "connection.c").write_text("\t\tksmbd_free_transport(conn->transport);\n")
    assert edit(tmp_path, OURS / "glue/ksmbd-transport.edit").returncode == 0
    assert (folder / "connection.c").read_text().split()[:4] == [
        "if", "(conn->transport", "!=", "(void"]


@pytest.mark.parametrize("series", [kernels.CURRENT, kernels.LTS], ids=lambda one: one.version)
def test_a_reworded_function_costs_only_what_depends_on_it(series):
    """Each function that an edit changes is renamed in turn."""
    source = kernels.source(series)
    glue = [] if (source / "fs/smb/smbdirect").exists() else GLUE
    for module in ("cifs", "ksmbd", "siw", "rxe"):
        ours = [edits.Edit(path) for path in glue + FAULTS if path.name.startswith(module)]
        start = {} if not glue else {
            f"fs/smb/{theirs}": (OURS / name).read_text() for name, theirs in REPLACED.items()}
        log = edits.apply(edits.Source(source, dict(start)), ours)
        # The first function of each shape.
        places = {next((hunk.place for hunk in shape.hunks if ":" in hunk.place), "")
                  for one, outcome in zip(ours, log) if outcome.startswith("applied")
                  for shape in one.shapes}
        for place in sorted(places - {""}):
            name, function = place.split(":")
            text = start.get(name) or (source / name).read_text("latin-1")
            reworded = edits.Source(source, start | {name: text.replace(function, "reworded")})
            touched = {other.group for other in ours for shape in other.shapes
                       for part in (*shape.hunks, *shape.probes) if function in part.place}
            try:
                misfits = [other for other, line in zip(ours, edits.apply(reworded, ours))
                           if line.startswith("misfit")]
            except edits.Misfit as misfit:
                assert any(other.required and other.group in touched and other.name in str(misfit)
                           for other in ours)
            else:
                assert not any(other.required for other in misfits)
                if lost := {other.group for other in misfits} - touched:
                    # These have to be edits that build on a touched one.
                    rest = [other for other in ours if other.group not in touched]
                    alone = edits.apply(edits.Source(source, dict(start)), rest)
                    assert lost <= {other.group for other, line in zip(rest, alone)
                                    if line.startswith("misfit")}


def test_patches_pass_checkpatch_and_apply_in_order(tmp_path):
    source, tree = kernels.source(kernels.CURRENT), tmp_path / "tree"
    output = host.run("env", f"PYTHONPATH={lab.ROOT}/scripts", sys.executable, "-m",
                      "package.patches", source, tmp_path)
    assert "does not fit" not in output
    patches = sorted(tmp_path.glob("*.patch"))
    offered = [path for path in FAULTS if "No patch" not in edits.Edit(path).headers]
    unneeded = re.findall(r"^skipped ", output, re.MULTILINE)
    assert len(patches) == output.count("wrote ") == len(offered) - len(unneeded) > len(unneeded)
    assert not host.run(source / "scripts/checkpatch.pl", "--no-tree", "--no-signoff", "--terse",
                        "--no-summary", *patches)
    for part in ("fs/smb", "drivers/infiniband/sw"):
        shutil.copytree(source / part, tree / part)
    for patch in patches:
        assert "To reproduce" in patch.read_text() and "Signed-off-by" not in patch.read_text()
        host.run("git", "apply", patch, cwd=tree)
    # Once they are taken, none is left to write.
    assert "wrote " not in host.run("env", f"PYTHONPATH={lab.ROOT}/scripts", sys.executable, "-m",
                                    "package.patches", tree, tmp_path)
    assert not list(tmp_path.glob("*.patch"))
