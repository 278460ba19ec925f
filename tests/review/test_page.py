"""The page in a real browser, from a disk with no network."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from scripts.core.faults import Fault
from scripts.core.flags import Flag, Kind, When
from scripts.review.report import write_report
from scripts.study import Study
from scripts.study.run_lengths import to_runs

from ..helpers import MARKUP, rows, table
from .browsing import button, circle, drag, is_in_sight, middle, names, pixels, press, shown, visit


def test_the_list_searches_sorts_filters_and_keeps_names_as_text(study, page):
    visit(page, (study / "out" / "report.html").as_uri())
    stored = {name.lstrip("'"): row for name, row in table(study / "out").items() if name != "broken"}
    assert names(page) == list(stored)
    expect(page.locator("#faults")).to_contain_text("broken.nii")
    by_volume = sorted(["cine", "pair"], key=lambda name: float(stored[name]["lv_edv_ml"]))
    for expected, words in ((by_volume, "rising"), (by_volume[::-1], "falling")):
        page.get_by_role("button", name="LV EDV").click()
        assert [name for name in names(page) if name != MARKUP] == expected
        expect(page.locator("#summary")).to_contain_text(f"by LV EDV, {words}")
    button(page, "Most urgent first").click()
    assert names(page) == list(stored)
    for _ in range(2):
        page.get_by_role("button", name="LV EDV").click()
    page.get_by_label("Flagged").check()
    assert sorted(names(page)) == sorted(name for name, row in stored.items() if row["flags"])
    page.get_by_role("searchbox").fill("ONERROR")
    page.reload()
    assert names(page) == [MARKUP]
    expect(page.locator("#summary")).to_contain_text("by LV EDV, falling")
    links = page.locator("#links a").all_text_contents()
    assert {"measurements.csv", "segments.csv", "volumes.csv", "data_dictionary.csv"} <= set(links)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(page.locator("#slices button")).to_have_count(20)


def test_viewing_by_keyboard(study, page):
    visit(page, (study / "out" / "report.html").as_uri(), "cine", "&slice=2&frame=3")
    assert shown(page) == "Slice 2 · Frame 3"
    seen, line = [pixels(page)], page.locator("#now").get_attribute("d")
    page.get_by_text("Fill", exact=True).click()  # the keys stay the viewer's
    for key in ("ArrowDown", "ArrowRight", "c", "u", "+"):
        page.keyboard.press(key)
        seen.append(pixels(page))
    page.get_by_label("Level").fill("60")
    assert len({*seen, pixels(page)}) == 7
    assert (shown(page), page.locator("#now").get_attribute("d") != line) == ("Slice 3 · Frame 4", True)
    expect(page.locator("#curves")).to_contain_text("Time (ms)")
    captions = [text.removesuffix(" ?") for text in page.locator("#slices span").all_text_contents()]
    assert captions == ["1 base", "2", "3", "4", "5", "6 apex"]
    expect(page).to_have_url(re.compile("slice=3&frame=4"))
    page.keyboard.press(" ")
    expect(page.locator("#frame-name")).not_to_have_text("Frame 4")
    page.keyboard.press("s")
    assert shown(page).endswith(f"Frame {table(study / 'out')['cine']['es_frame']} (ES)")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="cine")).to_be_focused()
    assert page.get_by_role("button", name="Accept").count() == 0


def test_moving_is_of_the_large_slice_alone_and_a_trackpad_is_no_faster_than_a_wheel(study, page):
    visit(page, (study / "out" / "report.html").as_uri(), "cine", "&slice=2&frame=3")
    large, small, centre = pixels(page), pixels(page, "#slices canvas"), middle(page.locator("#large"))
    drag(page, [centre, centre + 60])
    page.keyboard.press("+")
    assert (pixels(page) == large, pixels(page, "#slices canvas") == small) == (False, True)
    button(page, "Reset").click()
    assert pixels(page) == large
    page.mouse.move(*centre)
    for turn in [2] * 12 + [100]:
        page.mouse.wheel(0, turn)
    expect(page.locator("#large")).to_have_attribute("aria-label", "Slice 3 · Frame 3")


def test_a_flag_leads_to_each_of_its_places_and_the_slices_add_up(results, page):
    [result] = (study := Study(results)).by_subject()["cine"]
    study.update(result.with_record(flags=[Flag(Kind.GAP, "RV", (5, 2), (When(None, 9),))]))
    write_report(study)
    visit(page, (results / "report.html").as_uri(), "cine", "&slice=1&frame=1")
    page.get_by_role("link", name="gap in the stack").click()
    assert shown(page) == "Slice 5 · Frame 9"
    expect(page.locator("#slices button").nth(4)).to_have_class("flagged")
    page.get_by_role("link", name="slice 2 frame 9").click()
    assert shown(page) == "Slice 2 · Frame 9"
    row = table(results)["cine"]
    sums = list(map(float, page.locator("#by-slice tr").last.locator("th").all_text_contents()[1:]))
    assert sums == pytest.approx([float(row[f"{x}_{y}_ml"]) for x in ("lv", "rv") for y in ("edv", "esv")], abs=0.06)
    page.locator("#by-slice tr").nth(3).locator("button").nth(1).click()
    assert shown(page) == f"Slice 3 · Frame {row['es_frame']} (ES)"


def test_an_outline_is_smooth_and_holds_its_pixels(study, page):
    visit(page, (study / "out" / "report.html").as_uri())
    disc = np.hypot(*(np.mgrid[:40, :40] - 19.5)) < 12
    inside = page.evaluate(
        """async ([runs, points]) => {
          const path = (await import("outlines")).outline(runs, [1], [1, 1, 40, 40]);
          const context = new OffscreenCanvas(40, 40).getContext("2d");
          return points.map((ring) => ring.filter((point) => context.isPointInPath(path, ...point)).length);
        }""",
        [to_runs(disc.astype(np.uint8)), [circle((20, 20), radius, 360) for radius in (11.6, 12.2)]],
    )
    assert inside == [360, 0]


def test_a_subject_prints_on_one_page_and_saves_alone(study, page, tmp_path, chromium_only):
    visit(page, (study / "out" / "report.html").as_uri(), "cine")
    page.evaluate("document.getElementById('flags').innerHTML = `<li>${'a long flag '.repeat(9)}</li>`.repeat(12)")
    pdf = page.pdf(prefer_css_page_size=True)
    assert (len(re.findall(rb"/Type /Page\b", pdf)), page.locator("#sheets canvas").count()) == (1, 12)
    assert re.search(rb"/MediaBox \[0 0 59[45][.\d]* 84[12]", pdf)
    page.emulate_media(media="print")
    assert page.locator("#sheets canvas").first.bounding_box()["width"] > 25 / 25.4 * 96  # mm
    page.emulate_media(media="screen")
    before = pixels(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(saved := tmp_path / "saved.html")
    words = ("phantom006", '"pair"', "onerror", "broken", str(study), "fixed/model.pt")
    assert [word for word in words if word in saved.read_text()] == []
    visit(page, saved.as_uri(), "cine")
    assert len(pixels(page)) == pytest.approx(len(before), rel=0.1)
    expect(page.locator("#facts")).to_contain_text("Sourcecine.nii.gzWeightsmodel.pt (0123456789abcdef)")


def test_a_phone_shows_whole_flags_an_uncovered_picture_and_play_beneath_it(visits, page):
    page.set_viewport_size({"width": 400, "height": 900})
    for subject, flag in ((None, "#table td div"), ("ann/visit1", "#flags li")):
        visit(page, (visits / "report.html").as_uri(), subject)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert is_in_sight(page.locator(flag).first)
    page.get_by_label("Beside it").select_option("Nothing")
    captions, picture, play = (page.locator(x).bounding_box() for x in ("#captions", "#large", "#play"))
    assert captions["y"] + captions["height"] <= picture["y"] + 1
    assert 0 <= play["y"] - (picture["y"] + picture["height"]) < 20


def test_the_numbers_are_near_for_a_keyboard_and_none_is_cut_off_or_unnamed(visits, page):
    visit(page, (visits / "report.html").as_uri(), "ann/visit1")
    page.add_style_tag(content="body { font-family: 'DejaVu Sans' }")
    cells = page.locator("#by-slice :is(th, button), #structures button")
    assert cells.evaluate_all("all => all.filter((own) => own.scrollWidth > own.clientWidth).length") == 0
    press(page, "Tab", "Enter")
    expect(page.locator("#value-box")).to_be_focused()
    assert is_in_sight(page.locator("#values tbody tr").first)
    assert re.search("basal 1 anterior, 2 anteroseptal.* 16 lateral", page.locator("#segment-key").inner_text())


def test_the_curve_has_a_point_for_each_mask_and_the_smooth_line_of_the_table(study, page):
    visit(page, (study / "out" / "report.html").as_uri(), "cine")
    volumes = [row for row in rows(study / "out" / "volumes.csv") if row["subject"] == "cine"]
    counted, smooth = (np.array([float(row[column]) for row in volumes]) for column in ("lv_ml", "lv_smooth_ml"))
    heights = page.locator("#curves circle").evaluate_all("all => all.map((own) => own.cy.baseVal.value)")[:12]
    line = re.findall(r" ([\d.]+)", page.locator("#curves path:has(title)").first.get_attribute("d"))
    to_ml = np.polynomial.Polynomial.fit(heights, counted, 1)
    assert to_ml(np.array([heights, line], float)) == pytest.approx(np.array([counted, smooth]), abs=0.02)
    assert np.abs(counted - smooth).max() > 0.05


def test_a_reload_during_play_keeps_the_slice(study, page):
    visit(page, (study / "out" / "report.html").as_uri(), "cine", "&slice=2&frame=3")
    press(page, " ", "ArrowDown", "ArrowDown")
    expect(page).to_have_url(re.compile("slice=4"))
    expect(page.locator("#play")).to_have_text("Pause")
    page.reload()
    expect(page.locator("#captions")).to_contain_text("Slice 4 ·")


def test_a_page_without_its_folder_still_names_the_slices(study, page, tmp_path):
    visit(page, Path(shutil.copy(study / "out" / "report.html", tmp_path)).as_uri(), "cine")
    expect(page.get_by_role("alert")).to_contain_text("Keep report.html beside its folder")
    assert page.locator("#by-slice .text").all_inner_texts()[1:-1] == ["1 base", "2", "3", "4", "5", "6 apex"]


def test_a_long_list_loads_no_images_until_a_subject_is_opened(results, page):
    text = (results / "report.html").read_text()
    data = json.loads(stored := re.search(r'application/json">(.*?)</script>', text)[1])
    [cine] = [subject for subject in data["subjects"] if subject["name"] == "cine"]
    data["subjects"] = [cine | {"name": f"case {number}"} for number in range(1000)]
    (results / "report.html").write_text(text.replace(stored, json.dumps(data)))
    page.add_init_script("loaded = 0; document.addEventListener('load', (x) => (loaded += !!x.target.src), true)")
    visit(page, (results / "report.html").as_uri())
    assert (len(names(page)), page.evaluate("loaded")) == (1000, 0)
    page.get_by_role("link", name="case 999").click()
    expect(page.locator("#slices button")).to_have_count(6)
    assert page.evaluate("loaded") == 2


def test_the_list_names_a_damaged_record_and_flags_a_subject_with_an_unread_frame(results, page):
    next(results.glob("cine/*_record.json")).write_text("{")
    write_report(Study(results), [Fault("/home/kim/frame03.nii", "cut off", "pair")])
    visit(page, (results / "report.html").as_uri())
    expect(page.locator("#faults")).to_contain_text("cine_record.json")
    expect(page.locator("#table tr.flagged", has_text="pair")).to_contain_text("not read: frame03.nii: cut off")
