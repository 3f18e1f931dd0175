import csv
import io
import json
import math
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import tuner
from tests.support.made_up_runs import MadeUp, write_run, write_search
from tests.support.slurm import wait_until
from tuner.common.errors import UserError

ODD = ["=HYPERLINK(1)", "-2+3", "@SUM(A1)", 'a,"b"\nc', "é|_*50%&$#{~}\\"]


@pytest.fixture
def odd(runs):
    trials = [
        MadeUp({"=name": text, "state": -n}, [n, 10 + n], also={"loss": -1.5}) for n, text in enumerate(ODD)
    ]
    write_run(runs / "odd", [*trials, MadeUp({"=name": "last", "state": 9}, [math.nan], "diverged")])


def test_csv_of_trials_is_safe_in_a_spreadsheet(run, odd):
    rows = list(csv.DictReader(io.StringIO(run("export", "odd"))))
    assert [row["rank"] for row in rows] == ["1", "2", "3", "4", "5", ""]
    assert [row["'=name"] for row in rows[:5]] == [ODD[4], ODD[3], "'@SUM(A1)", "'-2+3", "'=HYPERLINK(1)"]
    assert (rows[0]["state"], rows[0]["param_state"], rows[0]["value"]) == ("completed", "-4", "14.0")


def test_csv_of_curves(run, odd, project):
    run("export", "odd", "--curves", "--top", 1, "-o", "new/curves.csv")
    written = (project / "new" / "curves.csv").read_bytes()
    assert written.startswith(b"\xef\xbb\xbf")  # it holds an accent
    rows = list(csv.DictReader(io.StringIO(written.decode("utf-8-sig"))))
    assert [(row["epoch"], row["val_top1"], row["loss"]) for row in rows] == [
        ("1", "4", "-1.5"),
        ("2", "14", "-1.5"),
    ]


def test_markdown_keeps_text_as_text(run, odd):
    from markdown_it import MarkdownIt

    page = MarkdownIt("commonmark").enable("table").render(run("export", "odd", "--format", "markdown"))
    assert page.count("<tr>") == 6
    assert ">é|_*50%&amp;$#{~}\\</td>" in page


def test_latex_is_escaped(run, odd, project):
    run("export", "odd", "--top", 1, "-o", "table.tex")
    assert (project / "table.tex").read_text().splitlines()[1:] == [
        r"\begin{tabular}{rrlr}",
        r"\toprule",
        r"\# & val\_top1 & =name & state \\",
        r"\midrule",
        r"1 & 14.00 & é\textbar{}\_{*}50\%\&\$\#\{\textasciitilde{}\}\textbackslash{} & -4 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_optuna_dashboard_opens_the_journal(run, runs, project):
    write_search(runs / "search", 40)
    run("export", "search", "-o", "journal.log")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    dashboard = [Path(sys.executable).with_name("optuna-dashboard"), "journal.log", "--host", "127.0.0.1"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def first_study():
        try:
            return json.load(direct.open(f"http://127.0.0.1:{port}/api/studies/0"))
        except urllib.error.URLError as error:
            assert isinstance(error.reason, ConnectionError)  # it is still starting

    with subprocess.Popen([*dashboard, "--port", str(port)], cwd=project) as server:
        try:
            study = wait_until(first_study, "the dashboard")
        finally:
            server.terminate()
    best = run("best", "search", "--json")[0]
    assert (study["name"], study["directions"], len(study["trials"])) == ("mine", ["maximize"], 40)
    assert {trial["state"] for trial in study["trials"]} == {"Complete", "Pruned", "Fail"}
    (winner,) = study["best_trials"]
    assert winner["values"] == [best["value"]] and len(winner["intermediate_values"]) == 27
    assert {"name": "lr", "param_internal_value": best["params"]["lr"]}.items() <= winner["params"][0].items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "lateks"], "did you mean latex"),
        (["-o", "table.xlsx"], "names no format"),
        (["--format", "weights"], "need a file"),
        (["-o", "winner.pt"], "no checkpoint"),
        (["--curves", "-o", "a.md"], "--curves is for CSV"),
        (["-o", "runs"], "cannot write"),
    ],
)
def test_mistakes(run, odd, flags, message):
    with pytest.raises(UserError, match=message):
        run("export", "odd", *flags)


def test_every_format_copes_with_no_trials(run, runs):
    write_run(runs / "empty", [])
    assert run("export", "empty").startswith("out,run,config,")
    assert run("export", "empty", "--curves") == "out,run,config,state,epoch\r\n"
    for kind in ("markdown", "latex", "optuna"):
        assert run("export", "empty", "--format", kind) == ""


def test_a_table_with_no_ranked_trial_says_why_it_is_empty(run, runs):
    write_run(runs / "wild", [MadeUp({"lr": 9}, [math.nan], "diverged")])
    assert run("export", "wild", "--format", "markdown") == ""
    assert "No trial is ranked" in run.notes


def test_data_frames(runs):
    write_search(runs / "search", 12, epochs=10)
    trials = tuner.trials("search")
    assert len(trials) == 12 and trials["rank"].iloc[0] == 1
    assert trials["value"].iloc[0] == trials.query("state == 'completed'")["value"].max()
    curves = tuner.curves(runs / "search", where="state=completed")
    assert curves.groupby("lr")["val_top1"].max().max() == trials["value"].iloc[0]
    assert set(curves["epoch"]) == set(range(1, 11))
    with pytest.raises(tuner.UserError, match="no such folder"):
        tuner.trials("missing")
