"""The report in a real Chromium that can resolve no host."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.support.made_up_runs import MadeUp, write_run, write_search
from tests.support.slurm import require
from tuner.space.sweep import SearchSpec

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
        browser.get((project / run("report", *arguments).strip()).as_uri())
        WebDriverWait(browser, 200, 0.1).until(
            lambda _: browser.execute_script("return document.body.dataset.drawn")
        )
        return browser

    yield open_report
    # A script's error would be logged, and so would any attempt to fetch something.
    assert browser.get_log("browser") == []


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector
    )


def click(browser, selector, number=0):
    browser.execute_script("document.querySelectorAll(arguments[0])[arguments[1]].click()", selector, number)


def test_2000_trials(page, run, runs):
    write_search(runs / "large", 2000, epochs=12)
    browser = page("large")
    assert texts(browser, "h2") == [
        *("Winner", "Best and worst", "Learning curves", "Trials", "Hyperparameters"),
        *("Where the GPU-hours went", "Failures"),
    ]
    best = run("best", "large", "--json")
    assert texts(browser, ".score") == [f"{best[0]['value']:.2f}"]
    assert texts(browser, ".command pre")[0] == f"tune retrain large {best[0]['config']}/mine"
    assert len(texts(browser, ".js-plotly-plot")) == 2 + 4 + 3
    assert 100 < len(texts(browser, "#curves-by-cost .js-line")) < 200
    assert texts(browser, "#importance .ytick")[0].strip() == "lr"
    assert "saved about" in texts(browser, "#cost p")[0]
    assert "CUDA out of memory" in texts(browser, "#failures pre")[0]

    assert len(texts(browser, "#trial-rows tr")) == 100
    browser.find_element(By.ID, "filter").send_keys("completed momentum=0.9 lr<0.1")
    wanted = [row for row in best if row["params"]["momentum"] == 0.9 and row["params"]["lr"] < 0.1]
    assert texts(browser, "#trial-count") == [f"{len(wanted)} of 2,000"]
    click(browser, "#trial-headers th", 3)
    rates = list(map(float, texts(browser, "#trial-rows td:nth-child(4)")))
    assert rates == sorted(row["params"]["lr"] for row in wanted)[:100]
    click(browser, "#trial-rows tr")
    assert texts(browser, "#curve-legend span")[0] == "chosen in the table"
    Select(browser.find_element(By.ID, "pair")).select_by_index(5)
    assert set(texts(browser, "#heat-map .xtitle, #heat-map .ytitle")) == {"optimizer", "noise"}


def test_one_trial_and_none(page, runs):
    write_search(runs / "none", 0, ending=None)
    assert "There are no trials yet." in texts(page("none"), "#winner")[0]
    write_run(runs / "one", [MadeUp({"lr": 1}, [42])])
    browser = page("one")
    assert texts(browser, ".certainty") == ["It is the only completed trial."]
    assert "Hyperparameters" not in texts(browser, "h2")
    assert len(texts(browser, "#curves-by-epoch .point")) == 1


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
    assert (texts(browser, "h2")[0], texts(browser, ".score")) == ("Best so far", ["27.36"])
    assert texts(browser, "#models .textpoint") == ["ImageNet_resnet50", "ImageNet_resnet18"]
    Select(browser.find_element(By.ID, "study")).select_by_visible_text("ImageNet_resnet18")
    assert texts(browser, "#curve-legend span") == ["#1 lr_value=0.2", "#2 lr_value=0.1", "the others"]
    assert max(map(float, texts(browser, "#curves-by-epoch .ytick"))) < 20
    click(browser, "#zoom")
    assert max(map(float, texts(browser, "#curves-by-epoch .ytick"))) > 70


def test_text_stays_text(page, runs):
    odd = "</script><b id=bold>&amp;"
    trials = [MadeUp({odd: value, "lr": lr}, [900, lr]) for value in (odd, "<i>x</i>") for lr in (1, 2)]
    trials.append(MadeUp({odd: "c", "lr": 1}, [], "failed", "program", odd))
    write_run(runs / "odd", trials, search=SearchSpec(metric="<b>loss</b>", goal="min"))
    browser = page("odd")
    assert texts(browser, "#bold") == []
    assert odd in texts(browser, "#trial-rows td") and odd in texts(browser, "#failures pre")
    assert {odd, "<i>x</i>"} <= set(texts(browser, "#scatters .xtick"))
    assert texts(browser, "#curves-by-epoch .ytitle") == ["<b>loss</b>"]
