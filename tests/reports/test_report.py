"""`report.html` in a real browser."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from scripts.anatomy import HEART
from scripts.reports import ReportWriter
from scripts.reports.figures import outcomes
from scripts.reports.pictures import COLOURS, area_around, contours
from scripts.results import ResultFolder
from scripts.scans.phantoms import phantom

from ..helpers import rows, save, segment

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "=<img src=x onerror=alert(1)> é"


@pytest.fixture(scope="module")
def results(phantoms, trained, tmp_path_factory):
    scans = shutil.copytree(phantoms, tmp_path_factory.mktemp("study") / "scans")
    save(scans / f"{MARKUP}.nii", np.random.default_rng(0).random((128, 112, 6)))
    return segment(scans, scans.parent / "out", trained)


@pytest.fixture
def page():
    if BROWSER is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_context(offline=True).new_page()
        events = []
        page.on("pageerror", lambda error: events.append(error))
        page.on("dialog", lambda dialog: events.append(dialog.dismiss()))
        page.on("request", lambda request: request.url.endswith("report.html") or events.append(request.url))
        yield page
        assert events == []


def column(page, number):
    return page.locator(f"tbody > tr:first-child > :nth-child({number})").all_text_contents()


def test_the_report_sorts_shows_pictures_and_keeps_names_as_text(results, page):
    page.goto((results / "report.html").as_uri())
    table = rows(results / "measurements.csv")
    assert table[0]["subject"] == f"'{MARKUP}"
    assert "short-axis" in table[0]["flags"]
    assert column(page, 1) == [row["subject"].lstrip("'") for row in table]

    by_volume = [row["subject"] for row in sorted(table[1:], key=lambda row: float(row["lv_edv_ml"]))]
    for expected in (by_volume, by_volume[::-1]):
        page.get_by_role("button", name="LV EDV").click()
        assert [name for name in column(page, 1) if name != MARKUP] == expected

    page.get_by_role("button", name="phantom003").click()
    subject = page.locator("tbody", has_text="phantom003")
    assert subject.locator("h3").all_text_contents() == ["End-diastole, frame 1", "End-systole, frame 8"]
    widths = subject.locator("img").evaluate_all(
        "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
    )
    assert widths == [6 * 144] * 4
    assert subject.locator("polyline").count() == 2


def test_500_subjects_decode_only_the_pictures_that_are_open(results, page, tmp_path):
    records = {path.name: json.loads(path.read_text()) for path in results.glob("phantom001/*_record.json")}
    for number in range(500):
        for name, record in records.items():
            (tmp_path / f"{number}{name}").write_text(json.dumps(record | {"subject": f"case {number}"}))
    ReportWriter(ResultFolder(tmp_path)).write([])
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_role("button", name="Subject").click()
    assert column(page, 1) == [f"case {number}" for number in range(500)]
    assert page.locator("img").count() == 4


def test_contours_lie_on_an_image_of_another_resolution():
    label = phantom(4)[1].T
    picture = contours((label == 3).repeat(2, 1).repeat(3, 2), label, HEART, area_around(label[None], (2, 2)))
    bright, drawn = (picture > 128).all(-1), (picture == COLOURS["LV"]).all(-1)
    assert np.argwhere(drawn[:, :144]).mean(0) == pytest.approx(np.argwhere(bright[:, :144]).mean(0), abs=1)


def test_the_papers_colours():
    colours = outcomes(np.array([2, 1, 0, 0]), np.array([3, 0, 1, 0]))
    assert colours.tolist() == [[1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]]
