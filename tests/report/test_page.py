"""The report in a real Chromium that can resolve no host."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.support.made_up_runs import MadeUp, write_run, write_scales, write_search
from tests.support.project import Project
from tests.support.slurm import require, wait_until
from tuner.report.load.folders import open_folders
from tuner.report.render import html
from tuner.report.render.html import update, view_of
from tuner.report.standings.standings import Standings
from tuner.space.program import ProgramSpec, ProgressSpec
from tuner.space.sweep import Range, SearchSpec

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    require("chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "window-size=1240,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, Service(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, run, project):
    def open_report(*arguments):
        show_on(browser, 1280, "light")
        return visit(browser, project / run("report", *arguments).strip())

    yield open_report
    browser.get("about:blank")
    # A script's error would be logged, and so would any attempt to fetch something.
    assert browser.get_log("browser") == []


def visit(browser, file):
    browser.get(file.as_uri())
    WebDriverWait(browser, 200, 0.1).until(
        lambda _: browser.execute_script("return document.body.dataset.drawn")
    )
    return browser


def show_on(browser, width, scheme, height=800):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


# What a reader would stumble over: a page wider than the screen, tiny text, ticks that touch or are cut.
FLAWS = """
const flaws = document.documentElement.scrollWidth > arguments[0] ? ["too wide"] : [];
for (const each of document.querySelectorAll(".heat td *, .plot text"))
  if (parseFloat(getComputedStyle(each).fontSize) < 11) flaws.push(`small: ${each.textContent}`);
for (const plot of document.querySelectorAll(".js-plotly-plot")) {
  const frame = plot.getBoundingClientRect();
  for (const kind of [".xtick text", ".ytick text"]) {
    const ticks = [...plot.querySelectorAll(kind)];
    const boxes = ticks.map((each) => [each.textContent, each.getBoundingClientRect()]);
    boxes.forEach(([text, a], n) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1) flaws.push(`cut off: ${text}`);
      for (const [, b] of boxes.slice(0, n))
        if (a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2)
          flaws.push(`overlap: ${text}`);
    });
  }
}
return flaws;
"""


def assert_readable(browser, screens=((1280, "light"), (390, "dark"))):
    for width, scheme in screens:
        show_on(browser, width, scheme)
        brightest = 255 if scheme == "light" else 44
        paper = "return Math.max(...document.querySelector('.main-svg').style.background.match(/\\d+/g))"
        wait_until(lambda: browser.execute_script(paper) == brightest, "the plots' colours")  # noqa: B023
        try:
            wait_until(lambda: not browser.execute_script(FLAWS, width), "the layout", 20)  # noqa: B023
        except AssertionError:
            assert browser.execute_script(FLAWS, width) == []
    assert browser.execute_script("return document.querySelector('.by-epoch').layout.dragmode") is False
    click(browser, "nav a[href='#trials']")
    covered = """const box = (selector) => document.querySelector(selector).getBoundingClientRect();
        return box('#trials h2').top < box('nav').bottom"""
    assert not browser.execute_script(covered)


def filtered(browser, typed):
    browser.execute_script("byId('filter').value = arguments[0]; byId('filter').oninput()", typed)
    return int(texts(browser, "#trial-count")[0].split()[0]), texts(browser, "#hint")[0]


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector
    )


def click(browser, selector, number=0):
    browser.execute_script("document.querySelectorAll(arguments[0])[arguments[1]].click()", selector, number)


def test_2000_trials(page, run, runs):
    write_search(runs / "large", 2000, epochs=12)
    browser = page("large")
    assert texts(browser, "section:not([hidden]) > h2") == [
        *("Winner", "Progress", "Best and worst", "Learning curves", "Trials", "What mattered"),
        *("Where the GPU-hours went", "Failures"),
    ]
    best = run("best", "large", "--json")
    assert texts(browser, ".score") == [f"{best[0]['value']:.2f}"]
    assert texts(browser, ".command pre")[0] == f"tune retrain large {best[0]['id']}"
    assert len(texts(browser, ".js-plotly-plot")) == 2 + 4
    assert 100 < len(texts(browser, ".by-cost .js-line")) < 200
    first = run("importance", "large", "--json")[0]
    shown = ["lr", f"{first['importance']:.0%}", f"{first['low']:.0%} to {first['high']:.0%}"]
    assert texts(browser, ".importance td")[:3] == shown
    assert "saved about" in texts(browser, "#cost p")[0]
    diverged, log = texts(browser, "#failures pre")
    assert "lr=1.89" in diverged and "CUDA out of memory" in log

    assert len(texts(browser, "#trial-rows tr")) == 100
    browser.find_element(By.ID, "filter").send_keys("completed momentum=0.9 lr<0.1")
    wanted = [row for row in best if row["params"]["momentum"] == 0.9 and row["params"]["lr"] < 0.1]
    assert texts(browser, "#trial-count") == [f"{len(wanted)} of 2,000"]
    click(browser, "#trial-headers th", 4)
    rates = list(map(float, texts(browser, "#trial-rows td:nth-child(5)")))
    assert rates == sorted(row["params"]["lr"] for row in wanted)[:100]
    click(browser, "#trial-rows tr")
    assert texts(browser, ".legend span")[0] == "chosen in the table"
    Select(browser.find_element(By.CLASS_NAME, "pair")).select_by_index(5)
    assert {"optimizer", "noise"} <= set(texts(browser, ".heat th"))
    assert all(text.startswith("≈") for text in texts(browser, ".heat td"))
    Select(browser.find_element(By.CLASS_NAME, "pair")).select_by_index(0)  # the highest rates diverge
    assert [text[0] for text in texts(browser, ".heat td")] == [*"≈≈≈≈?"] * 3
    assert_readable(browser)


def test_5_short_trials_and_the_keyboard(page, runs):
    trials = [MadeUp({"lr": n}, [n, 2 * n]) for n in (1, 2, 3, 4)] + [MadeUp({"lr": 0.5}, [0.5], "stopped")]
    write_run(runs / "few", trials, gpus=0, epoch_seconds=1.75)
    browser = page("few")
    assert texts(browser, ".importance td")[:2] == ["lr", "cannot tell yet"]
    assert texts(browser, "#cost p") == ["These trials took 16 s."]
    assert len(texts(browser, ".multiples .point")) == 5
    browser.find_element(By.CSS_SELECTOR, "#trial-headers th:last-child button").send_keys(Keys.TAB)
    for key in [*[Keys.DOWN] * 4, Keys.ENTER]:
        browser.switch_to.active_element.send_keys(key)
    assert "number 5 of the 5 that reached epoch 1" in texts(browser, "#chosen pre")[0]
    assert_readable(browser, [(1280, "light"), (1280, "dark"), (390, "dark"), (390, "light")])


def test_long_names(page, runs):
    names = [f"some-organisation/deberta-v3-large-finetuned-on-something-{n}" for n in range(9)]
    trials = [
        MadeUp({"model.pretrained_name_or_path": name, "lr": 10.0 ** -(n + part)}, [50, 60 + n - part])
        for n, name in enumerate(names)
        for part in (0, 0.3, 0.6)
    ]
    write_run(runs / "long", trials)
    browser = page("long")
    assert set(names) <= set(texts(browser, ".multiples .ytick")) & set(texts(browser, ".heat th"))
    assert_readable(browser)


def test_sweeps_side_by_side(page, runs):
    write_search(runs / "first", 12, epochs=4)
    write_run(
        runs / "second", [MadeUp({"wd": n / 40}, [1, n]) for n in range(12)], ranges={"wd": Range(0, 1)}
    )
    losses = [MadeUp({"lr": n}, [0.9, n / 10]) for n in (1, 2)]
    write_run(runs / "third", losses, search=SearchSpec(metric="loss", goal="min"))
    browser = page("first", "second", "third")
    assert sorted(texts(browser, ".winner h3")) == ["mine@first", "mine@second", "mine@third"]
    legend = texts(browser, "#studies .card:last-child .legend span")
    assert len(set(legend)) == 6 and "mine@second #1 wd=0.275" in legend
    assert sorted(texts(browser, ".multiples .xtitle")) == [
        "lr",
        "lr",
        "momentum",
        "noise",
        "optimizer",
        "wd",
    ]
    filtered(browser, "out=third")
    click(browser, "#trial-rows tr")
    cards = texts(browser, "#studies .card")
    assert [("loss" in card, "chosen" in card) for card in cards] == [(True, True), (False, False)]
    assert_readable(browser)


def test_the_filter_agrees_with_where_and_every_reason_is_in_the_file(page, run, runs):
    trials = [
        MadeUp({"rank": rank, "opt": opt, "steps": [1, rank], "on": rank > 4}, [rank])
        for rank in (2, 8)
        for opt in ("adam", "rms", "SGD")
    ]
    errors = ["KeyError: a", "ValueError: b", "OSError: c", "TypeError: d"]
    trials += [MadeUp({"rank": n}, [], "failed", "program", error) for n, error in enumerate(errors, 10)]
    trials.append(MadeUp({"rank": 64}, [], "failed", "gpu_memory", "CUDA out of memory"))
    write_run(runs / "keys", trials, fixed={"epoch": 1})
    browser = page("keys")
    for condition in (
        *("rank=8", "rank >= 8", "opt=adam,rms", "opt!=SGD", "opt=none", "cause=gpu_memory", "on=True"),
        *("steps=[1,8]", "epoch=1", "state=failed,diverged", "value<3", "attempts==1"),
    ):
        assert filtered(browser, condition) == (
            len(run("status", "keys", "--where", condition, "--json")),
            "",
        )
    for mistake, hint in [
        ("opts=adam", "No trial has a key “opts”"),
        ("opt=sgd", "opt is SGD, adam, rms"),
        ("state=done", "none of the states"),
        ("rank<big", "needs a number"),
    ]:
        found, said = filtered(browser, mistake)
        assert found == 0 and hint in said
    assert set(errors) < set(texts(browser, "#failures pre"))

    browser = page("keys", "--where", "state=completed")
    assert "only the trials with state=completed" in texts(browser, "#notices")[0]
    assert texts(browser, "#failures .card") == [
        "No trial with state=completed failed or diverged.",
        "Of the trials that this report leaves out, 5 failed or diverged.",
    ]


def test_a_watched_page_follows_the_sweep_and_keeps_the_readers_place(browser, tmp_path):
    project = Project(tmp_path)
    project.entry(x=[0.1, 0.2, 0.3, 0.5], resources={"gpus": 0, "parallel": 2})
    project.hold()
    project.submit()
    project.until_held(2)
    command = [sys.executable, "-m", "tuner", "report", "mine", "--watch"]
    watcher = subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True)
    state = """const plot = document.querySelector('.by-epoch');
        return [Math.round(byId('trials').getBoundingClientRect().top / 3), plot.layout.yaxis.range,
            byId('filter').value, document.querySelector('.chosen').dataset.name,
            document.activeElement.id, getSelection().toString()]"""
    try:
        show_on(browser, 1280, "light", height=400)
        visit(browser, project.root / watcher.stdout.readline().strip())
        assert psutil.Process(watcher.pid).net_connections() == []
        wait_until(lambda: texts(browser, "#age")[0].startswith("Live"), "the first update")
        assert "2 pending, 2 running" in texts(browser, "#progress dd")[0]
        assert texts(browser, "#progress td:first-child") == ["running"] * 2
        filtered(browser, "x<0.4")
        click(browser, "#trial-rows tr")
        browser.execute_script(
            """Plotly.relayout(document.querySelector('.by-epoch'), {'yaxis.range': [20, 45]});
            byId('filter').focus(); getSelection().selectAllChildren(document.querySelector('#chosen h3'));
            byId('trials').scrollIntoView()"""
        )
        before = browser.execute_script(state)
        project.let_go()
        wait_until(lambda: texts(browser, "#age")[0].startswith("Written"), "the last update")
        assert (texts(browser, "#winner h2"), texts(browser, "#trial-count")) == (["Winner"], ["3 of 4"])
        assert browser.execute_script(state) == before and before[1] == [20, 45]
        assert watcher.wait() == 0 and browser.get_log("browser") == []
    finally:
        watcher.send_signal(signal.SIGINT)
        watcher.communicate()
        project.close()


def watched(out, file, *, next_within, age=0):
    """Writes what `--watch` writes at one look."""
    view = view_of(Standings(open_folders([out])), []) | {"feed": "live.js", "next_within": next_within}
    view["written"] -= age
    file.with_name("live.js").write_text(update(view))
    file.write_text(html.page(view))
    return view["written"]


def test_the_sticky_bar_says_whether_a_watcher_is_at_work(browser, runs, project):
    write_search(runs / "out", 4, epochs=3)
    file = project / "live.html"

    def says(words):
        wait_until(lambda: texts(browser, "nav #age")[0].startswith(words), words)
        browser.execute_script("scrollTo(0, document.body.scrollHeight)")
        assert 0 <= browser.execute_script("return byId('age').getBoundingClientRect().top") < 100

    watched("out", file, next_within=600, age=900)
    show_on(browser, 390, "light")
    visit(browser, file)
    says("No update for 15 min")
    watched("out", file, next_within=None)
    says("Written")
    watched("out", file, next_within=600)
    says("Live")
    visit(browser, Path(shutil.copy(file, runs)))
    says("A copy")
    browser.get("about:blank")
    browser.get_log("browser")  # the copy has looked for the watcher's script


def test_a_zoom_keeps_its_data_when_the_axes_change_their_scale(browser, runs, project):
    trials = [MadeUp({"lr": n}, [4, 3, 2 + n / 10]) for n in (1, 2)]
    options = {"search": SearchSpec(metric="loss", goal="min"), "gpus": 0, "epoch_seconds": 60}
    write_run(runs / "early", trials, **options)
    write_run(runs / "late", [*trials, MadeUp({"lr": 3}, [900] * 9)], **options)
    watched("early", project / "live.html", next_within=600)
    show_on(browser, 1280, "light")
    visit(browser, project / "live.html")
    plot = "document.querySelector('.by-cost')"
    browser.execute_script(f"Plotly.relayout({plot}, {{'xaxis.range': [60, 180], 'yaxis.range': [2, 4]}})")
    written = watched("late", project / "live.html", next_within=600)
    wait_until(lambda: float(browser.execute_script("return document.body.dataset.drawn")) == written, "it")
    x, y = browser.execute_script(f"return [{plot}.layout.xaxis, {plot}.layout.yaxis]")
    assert (x["title"]["text"], x["range"]) == ("minutes of the trial", [1, 3])
    assert y["type"] == "log" and [10**end for end in y["range"]] == pytest.approx([2, 4])


def test_merged_seeds_are_drawn_and_listed_as_means(page, runs):
    values = {1: [60, 70, 95], 2: [79, 80, 81]}
    trials = [MadeUp({"lr": lr, "seed": n}, [50, v]) for lr in values for n, v in enumerate(values[lr])]
    write_run(runs / "seeds", trials)
    browser = page("seeds", "--merge-seeds")
    assert texts(browser, "#trial-rows td:nth-child(3)")[:5] == [
        "80.00 ±1.00",
        "79.00",
        "80.00",
        "81.00",
        "75.00 ±18.03",
    ]
    drawn = browser.execute_script("return document.querySelector('.by-epoch').data.map(each => each.y)")
    assert drawn[1:] == [[50, 79, 81, 50], [50, 60, 95, 50], [50, 75, None], [50, 80, None]]
    assert [filtered(browser, typed)[0] for typed in ("", "seed=1", "seed!=1", "val_top1=75.00")] == [
        6,
        2,
        4,
        3,
    ]


def test_long_values_stay_readable_and_whatever_is_shown_can_be_filtered(page, run, runs):
    paths = [f"/scratch/{'a-long-folder/' * 4}run-{n}/{'and-another/' * 5}model.pt" for n in range(2)]
    prompts = ['It\'s a "cat", or is it? ' * 9, "猫の写真"]
    trials = [
        MadeUp(
            {"path": path, "prompt": prompt}, [50, 91.80555 + n + 2 * m], also={"step": [100, 200 + 50 * m]}
        )
        for n, path in enumerate(paths)
        for m, prompt in enumerate(prompts)
    ]
    program = ProgramSpec(progress=ProgressSpec(key="step"))
    write_run(
        runs / "odd",
        trials,
        name="猫",
        search=SearchSpec(metric="acc"),
        program=program,
        gpus=0,
        epoch_seconds=2,
    )
    browser = page("odd")
    widths = browser.execute_script(
        "return [...document.querySelectorAll('table')].map(each => each.offsetWidth)"
    )
    assert max(widths) < 1180
    for typed, count in {
        run("best", "odd", "--json")[0]["id"]: 1,
        **{"acc=91.81": 1, "seconds>3": 4, "step>200": 2, "steps<=200": 2, "prompt='猫の写真'": 2, "it's": 2},
        **{"prompt = “猫の写真” acc>94": 1, '"or is it"': 2, f"path={paths[0]}, {paths[1]}": 4},
    }.items():
        assert filtered(browser, typed) == (count, ""), typed
    click(browser, "#trial-rows tr")
    assert texts(browser, ".winner h3") == ["猫"] and "%" not in texts(browser, "#chosen")[0]
    assert_readable(browser)
    tooltip = """const plot = document.querySelector('.by-epoch');
        Plotly.Fx.hover(plot, [{curveNumber: 1, pointNumber: 1}]);
        const tip = plot.querySelector('.hovertext').getBoundingClientRect();
        const frame = plot.getBoundingClientRect();
        return frame.left <= tip.left && tip.right <= frame.right"""
    assert browser.execute_script(tooltip)


def test_in_the_dark_the_leaders_outshine_the_rest_and_the_baseline_is_marked(page, runs):
    trials = [MadeUp({"lr": n}, [50, 60 + n]) for n in range(8)]
    write_run(runs / "out", trials, search=SearchSpec(baseline={"lr": 0}))
    browser = page("out")
    assert texts(browser, ".legend span")[5] == "baseline"
    assert texts(browser, "#trial-rows td:nth-child(2)")[-1] == "completed (baseline)"
    assert_readable(browser, [(390, "dark")])
    colours = browser.execute_script(
        "return document.querySelector('.by-epoch').data.map(each => each.line.color)"
    )
    grey, *named = (sum(bytes.fromhex(colour[1:7])) for colour in colours)
    assert 1.4 * grey < min(named)


def test_one_trial_and_none(page, runs):
    write_search(runs / "none", 0, ending=None)
    assert "There are no trials yet." in texts(page("none"), "#winner")[0]
    write_run(runs / "one", [MadeUp({"lr": 1}, [42])])
    browser = page("one")
    assert texts(browser, ".certainty") == ["It is the only completed trial."]
    assert "What mattered" not in texts(browser, "nav a")
    assert len(texts(browser, ".by-epoch .point")) == 1


def test_models_against_their_size_in_a_running_sweep(page, runs):
    sizes = {"resnet18": 11689512, "resnet50": 25557032}
    trials = [
        MadeUp({"model": model, "lr_value": lr}, [1, 9 * lr + size / 1e6], also={"parameters": size})
        for model, size in sizes.items()
        for lr in (0.1, 0.2)
    ]
    trials.append(MadeUp({"model": "resnet18", "lr_value": 1}, [99], "running"))
    write_run(runs / "models", trials, built_in=True, ending=None, data="/data/imagenet")
    browser = page("models")
    assert (texts(browser, "h2")[0], texts(browser, ".score")) == ("Best so far", ["27.36", "13.49"])
    assert texts(browser, ".models .textpoint") == ["ImageNet_resnet50", "ImageNet_resnet18"]
    Select(browser.find_element(By.ID, "scope")).select_by_visible_text("ImageNet_resnet18")
    assert texts(browser, ".legend span") == ["#1 lr_value=0.2", "#2 lr_value=0.1", "running lr_value=1"]


def test_poor_trials_do_not_squeeze_the_leaders_flat(page, runs):
    write_run(
        runs / "zoom", [MadeUp({"lr": n}, [90, 91 + n]) for n in range(5)] + [MadeUp({"lr": 9}, [1, 2])]
    )
    browser = page("zoom")
    assert min(map(float, texts(browser, ".by-epoch .ytick"))) > 80
    click(browser, ".zoom")
    assert min(map(float, texts(browser, ".by-epoch .ytick"))) < 20


def test_text_stays_text(page, runs):
    odd = "</script><b id=bold>&amp;"
    trials = [MadeUp({odd: value, "lr": lr}, [900, lr]) for value in (odd, "<i>x</i>") for lr in (1, 2)]
    trials.append(MadeUp({odd: "c", "lr": 1}, [], "failed", "program", odd))
    write_run(runs / "odd", trials, search=SearchSpec(metric="<b>loss</b>", goal="min"))
    browser = page("odd")
    assert texts(browser, "#bold") == []
    assert odd in texts(browser, "#trial-rows td") and odd in texts(browser, "#failures pre")
    assert {odd, "<i>x</i>"} <= set(texts(browser, ".multiples :is(.xtick, .ytick)"))
    assert texts(browser, ".by-epoch .ytitle") == ["<b>loss</b>"]


def test_a_search_over_scales_has_its_picture(page, runs):
    write_scales(runs / "out")
    section = page("out").find_element(By.ID, "scales")
    assert "The best values at width=100: lr=0.001" in section.text
    by_rate, by_scale = section.find_elements(By.CSS_SELECTOR, ".js-plotly-plot")
    assert len(by_rate.find_elements(By.CSS_SELECTOR, ".js-line")) == 2
    assert [tick.text for tick in by_scale.find_elements(By.CSS_SELECTOR, ".xtick")] == ["1", "10", "100"]
