"""The page in a real browser: from a disk with no network, and under `uavit review`."""

import json
import re
import shutil
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from scripts.reports import ReportWriter
from scripts.reports.report import write_report
from scripts.reports.server import make_app
from scripts.results import ResultFolder

from ..helpers import MARKUP, table, voxels

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1300, "height": 850}) as context:
        events = []
        context.on("weberror", lambda error: events.append(error.error))
        context.on("dialog", lambda dialog: events.append(dialog.dismiss()))
        context.on(
            "request", lambda r: re.match(r"file:|data:|blob:|http://127\.0\.0\.1", r.url) or events.append(r.url)
        )
        yield context.new_page()
        assert events == []


@pytest.fixture
def served(results):
    server = make_server("127.0.0.1", 0, make_app(ResultFolder(results), "secret"), threaded=True)
    threading.Thread(target=server.serve_forever).start()
    yield f"http://127.0.0.1:{server.server_port}/?token=secret"
    server.shutdown()


def visit(page, address, subject=None, place=""):
    page.goto(address + (f"#subject={subject}{place}" if subject else ""))
    expect(page.locator("#slices button" if subject else "#table tbody tr").first).to_be_visible()


def names(page):
    return page.locator("#table tbody th").all_text_contents()


def pixels(page):
    return page.locator("#large").evaluate("canvas => canvas.toDataURL()")


def shown(page):
    return page.locator("#large").get_attribute("aria-label").partition(" · counts in part")[0]


def test_the_list_searches_sorts_filters_and_keeps_names_as_text(study, page):
    visit(page, (study / "out" / "report.html").as_uri())
    rows = {name.lstrip("'"): row for name, row in table(study / "out").items() if name != "broken"}
    assert names(page) == list(rows)
    expect(page.locator("#faults")).to_contain_text("broken.nii")
    by_volume = sorted(["cine", "pair"], key=lambda name: float(rows[name]["lv_edv_ml"]))
    for expected, words in ((by_volume, "rising"), (by_volume[::-1], "falling")):
        page.get_by_role("button", name="LV EDV").click()
        assert [name for name in names(page) if name != MARKUP] == expected
        expect(page.locator("#summary")).to_contain_text(f"by LV EDV, {words}")
    page.get_by_label("Flagged").check()
    assert sorted(names(page)) == sorted(name for name, row in rows.items() if row["flags"])
    page.get_by_role("searchbox").fill("ONERROR")
    assert names(page) == [MARKUP]
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(page.locator("#slices button")).to_have_count(20)


def test_viewing_by_keyboard(study, page):
    visit(page, (study / "out" / "report.html").as_uri(), "cine", "&slice=2&frame=3")
    assert shown(page) == "Slice 2 · Frame 3"
    seen, line = [pixels(page)], page.locator("#now").get_attribute("d")
    for key in ("ArrowDown", "ArrowRight", "c", "u", "+"):
        page.keyboard.press(key)
        seen.append(pixels(page))
    page.get_by_label("Level").fill("60")
    assert len({*seen, pixels(page)}) == 7
    assert (shown(page), page.locator("#now").get_attribute("d") != line) == ("Slice 3 · Frame 4", True)
    expect(page.locator("#curves")).to_contain_text("Time (ms)")
    assert page.locator("#slices span").all_text_contents() == ["1 base", "2", "3", "4", "5", "6 apex"]
    page.locator("#name").focus()
    page.keyboard.press(" ")
    expect(page.locator("#frame-name")).not_to_have_text("Frame 4")
    page.keyboard.press("s")
    assert shown(page).endswith(f"Frame {table(study / 'out')['cine']['es_frame']} (ES)")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="cine")).to_be_focused()
    assert page.get_by_role("button", name="Accept").count() == 0


def test_a_flag_leads_to_its_slice_and_frame(results, page):
    [path] = results.glob("cine/*_record.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"flags": ["gap in the stack: slice 5 is blank in frame 9"]}))
    ReportWriter(ResultFolder(results)).write()
    visit(page, (results / "report.html").as_uri(), "cine", "&slice=1&frame=1")
    page.get_by_role("link", name="gap in the stack").click()
    assert shown(page) == "Slice 5 · Frame 9"
    expect(page.locator("#slices button").nth(4)).to_have_class("flagged")


def test_a_subject_prints_on_one_page_saves_alone_and_fits_a_phone(study, page, tmp_path):
    visit(page, (study / "out" / "report.html").as_uri(), "cine")
    page.evaluate("document.getElementById('flags').innerHTML = '<li>a flag</li>'.repeat(6)")
    page.evaluate("document.getElementById('flag-box').hidden = false")
    pdf = page.pdf(prefer_css_page_size=True)
    assert (len(re.findall(rb"/Type /Page\b", pdf)), page.locator("#sheets canvas").count()) == (1, 12)
    assert re.search(rb"/MediaBox \[0 0 59[45][.\d]* 84[12]", pdf)
    before = pixels(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(saved := tmp_path / "saved.html")
    assert [word for word in ("phantom006", '"pair"', "onerror", "broken") if word in saved.read_text()] == []
    visit(page, saved.as_uri(), "cine")
    assert len(pixels(page)) == pytest.approx(len(before), rel=0.1)
    page.set_viewport_size({"width": 400, "height": 800})
    for address, subject in ((saved.as_uri(), "cine"), ((study / "out" / "report.html").as_uri(), None)):
        visit(page, address, subject)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_long_list_loads_no_images_until_a_subject_is_opened(results, page):
    text = (results / "report.html").read_text()
    data = json.loads(stored := re.search(r'application/json">(.*?)</script>', text)[1])
    [cine] = [subject for subject in data["subjects"] if subject["name"] == "cine"]
    data["subjects"] = [cine | {"name": f"case {number}"} for number in range(1000)]
    (results / "report.html").write_text(text.replace(stored, json.dumps(data)))
    loaded = []
    page.on("request", lambda request: request.url.endswith(".js") and loaded.append(request.url))
    visit(page, (results / "report.html").as_uri())
    assert (len(names(page)), loaded) == (1000, [])
    page.get_by_role("link", name="case 999").click()
    expect(page.locator("#slices button")).to_have_count(6)
    assert len(loaded) == 2


def edit(page, action):
    with page.expect_response("**/edit?*") as response:
        action()
    expect(page.locator("body")).not_to_have_class(re.compile("busy"))
    return response.value.status


def click(page, name):
    return edit(page, page.get_by_role("button", name=name, exact=True).click)


def test_each_edit(results, served, page):
    def mask():
        return voxels(results / "cine" / "cine_seg.nii.gz")

    automatic, first = mask(), table(results)["cine"]
    ed = int(first["ed_frame"])
    visit(page, served, "cine", f"&slice=1&frame={ed}")
    click(page, "Remove RV")
    assert np.argwhere((mask() != automatic).any(axis=(0, 1))).tolist() == [[0, ed - 1]]
    volume = 0.04 * (mask()[..., ed - 1] == 1).sum()
    expect(page.locator("#values tr", has_text="RV EDV")).to_have_text(f"RV EDV{volume:.0f} ml")
    click(page, "Restore RV")
    np.testing.assert_array_equal(mask(), automatic)
    edit(page, lambda: page.keyboard.press("Shift+Digit3"))
    assert not (mask()[:, :, 0] == 3).any()
    edit(page, lambda: page.keyboard.press("z"))
    assert table(results)["cine"] == first

    box = page.locator("#large").bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.get_by_label("Pointer").select_option("erase")
    edit(page, lambda: page.mouse.click(*middle))
    erased, drawn = np.argwhere(mask() != automatic), np.argwhere(automatic)
    assert erased[:, :2].mean(0) == pytest.approx((drawn.min(0) + drawn.max(0))[:2] / 2, abs=1)
    page.get_by_label("Pointer").select_option("brush RV")
    edit(page, lambda: page.mouse.click(*middle))
    assert set(mask()[tuple(erased.T)]) == {1}

    page.get_by_label("Frame", exact=True).fill("4")
    click(page, "Make this frame ES")
    click(page, "Accept")
    expect(page.locator("#status")).to_have_text("accepted")
    row = table(results)["cine"]
    assert (row["ed_frame"], row["es_frame"], bool(row["accepted"])) == (str(ed), "5", True)
    assert "ES set to frame 5" in row["edited"]
    page.get_by_role("link", name="All subjects").click()
    page.get_by_label("Unreviewed").check()
    assert sorted(names(page)) == sorted([MARKUP, "pair"])


def test_a_second_tab_cannot_edit_what_it_has_not_seen(results, served, page):
    other = page.context.new_page()
    for tab in (page, other):
        visit(tab, served, "pair", "&slice=2&frame=1")
    assert [click(page, "Remove RV"), click(other, "Remove LV")] == [200, 409]
    expect(other.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert click(other, "Remove LV") == 200
    assert set(np.unique(voxels(results / "pair" / "phantom006_frame01_seg.nii.gz")[..., 1])) == {0, 2}


def test_a_slice_that_counts_in_part_says_so(results, page):
    [path] = results.glob("cine/*_record.json")
    record = json.loads(path.read_text())
    record["frames"][2]["shares"] = {"RV": [1, 0.4, 1, 1, 1, 1]}
    path.write_text(json.dumps(record))
    write_report(ResultFolder(results))
    visit(page, (results / "report.html").as_uri(), "cine", "&slice=2&frame=3")
    assert page.locator("#large").get_attribute("aria-label") == "Slice 2 · Frame 3 · counts in part: RV 40%"
    assert page.locator("#slices .shares").all_inner_texts() == ["", "RV 40%", "", "", "", ""]
