"""report.html, in a real browser."""

import json
import re
import shutil

import pytest
from selenium import webdriver

from tests.workflows.conftest import CohortFiles


@pytest.fixture
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-background-networking",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def test_the_page_works_alone_and_shows_names_as_typed(cli, browser, tmp_path):
    assert cli(*CohortFiles(tmp_path).make_arguments("--design", "pairwise")).status == 0
    figures = sorted(path.name for path in (tmp_path / "out/figures").iterdir())
    assert figures[::2] == [name.replace(".svg", ".png") for name in figures[1::2]]
    browser.get(shutil.move(tmp_path / "out/report.html", tmp_path / "alone.html").as_uri())

    def get_texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return browser.execute_script(script, selector)

    assert get_texts("h1") == ["Predicting status: ill against control"]
    assert get_texts("h2")[:7] == [
        *("Verdict", "Cohorts", "Candidates", "Performance", "Top taxa", "Controls", "Methods")
    ]
    assert get_texts("#cohorts td")[:4] == ["$a_b$", "20", "20", "40"]
    assert len(get_texts("figure > svg")) == len(figures) / 2
    stems = {"gains", "roc", "within-study", "calibration", "top-taxa", "controls"}
    assert {f"{stem}.svg" for stem in stems} < set(figures)
    assert {"<b>x</b>", "$a_b$", "007"} <= set(get_texts("#figure-roc text"))
    assert get_texts("b") == []
    taxa = [text for text in get_texts("#figure-top-taxa text") if re.fullmatch(r"t\d+", text)]
    assert set(taxa[:3]) < {"t5", "t6", "t7", "t8", "t9"}  # those with an effect
    recommended = json.loads((tmp_path / "out/recommendation.json").read_text())["recommended"]
    assert f"use {recommended}:" in get_texts(".headline")[0].lower()
    [paragraph] = get_texts("#methods > p")
    assert "80 case samples and 80 control samples of 160 subjects in 4 studies" in paragraph
    overflow = "const e = document.documentElement; return e.scrollWidth - e.clientWidth"
    assert browser.execute_script(overflow) == 0

    heading = browser.find_element("css selector", "#ranking th button")
    for expected in (["bmc", "clr", "tss"], ["tss", "clr", "bmc"]):
        heading.click()
        assert get_texts("#ranking > div td:first-child") == expected

    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []  # a request that the page's policy blocks shows here
