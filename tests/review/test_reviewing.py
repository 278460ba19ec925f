"""A reader's corrections under `uavit review`, in a real browser and with real pointer events."""

import numpy as np
import pytest
from playwright.sync_api import expect

from ..helpers import MARKUP, table, voxels
from ..phantoms import LV, MYO, RV
from .browsing import button, circle, click, drag, is_in_sight, middle, names, pair_mask, press, saved, shown, visit


def places_of_controls(page):
    controls = page.locator("#large, header button, #edit-box button:visible, #by-slice, #curves, #time *")
    return controls.evaluate_all("all => all.map((own) => own.getBoundingClientRect().toJSON())")


def test_buttons_and_keys_edit_and_undo_shows_its_place(results, served, page):
    def mask():
        return voxels(results / "cine" / "cine_seg.nii.gz")

    automatic, first = mask(), table(results)["cine"]
    ed = int(first["ed_frame"])
    visit(page, served, "cine", f"&slice=3&frame={ed}")
    layout, place = places_of_controls(page), shown(page)
    click(page, "Remove RV")
    assert np.argwhere((mask() != automatic).any(axis=(0, 1))).tolist() == [[2, ed - 1]]
    page.mouse.click(*middle(button(page, "Remove RV")))  # the second half of a slow double click
    expect(page.locator("#curves .corrected")).to_have_count(1)
    expect(page.locator("#headline")).to_contain_text(f"RV EDV {float(table(results)['cine']['rv_edv_ml']):.0f} ml")
    expect(page.locator("#flags")).to_contain_text("no RV in slice 3")
    assert places_of_controls(page) == layout
    removed = mask()
    for keys, expected in (("Control+z", automatic), ("Control+Shift+z", removed)):
        for key in ("ArrowDown", "ArrowRight", keys):
            page.keyboard.press(key)
        saved(page)
        assert (shown(page), np.array_equal(mask(), expected)) == (place, True)
    expect(page.locator("#note")).to_contain_text("Redone: remove RV in slice 3")
    button(page, "Restore RV").evaluate("button => (button.click(), button.click())")
    saved(page)
    expect(page.locator("#note")).not_to_contain_text("No edit")  # the second click was not sent
    for key in (" ", "Digit1"):  # which frame is meant cannot be known while they play
        page.keyboard.press(key)
    expect(page.locator("#note")).to_contain_text("Paused")
    np.testing.assert_array_equal(mask(), automatic)

    page.get_by_label("Frame", exact=True).fill("4")
    click(page, "Make this ES")
    click(page, "Accept")
    expect(page.locator("#status")).to_have_text("accepted")
    row = table(results)["cine"]
    assert (row["ed_frame"], row["es_frame"], bool(row["accepted"]), row["reader"]) == (str(ed), "5", True, "Reader 1")

    page.goto(f"{served}#subject=pair")
    expect(page.locator("#name")).to_have_text("pair")
    click(page, "Swap ED and ES")
    page.keyboard.press("x")
    page.keyboard.type("a bad scan\n")
    expect(page.locator("#status")).to_have_text("excluded")
    assert [table(results)["pair"][key] for key in ("ed_frame", "excluded", "accepted")] == ["8", "a bad scan", ""]
    page.get_by_role("link", name="All subjects").click()
    expect(page.locator("#cohort")).to_be_visible()
    assert names(page) == [name.lstrip("'") for name in table(results) if name != "broken"]
    page.get_by_label("Unreviewed").check()
    assert names(page) == [MARKUP]


def test_the_brush_has_its_size_in_mm_and_a_traced_contour_is_filled(results, served, page):
    visit(page, served, "pair", "&slice=2&frame=1")
    click(page, "Remove RV")
    page.get_by_label("Brush size").fill("20")
    button(page, "Brush RV").click()
    centre, dots = middle(page.locator("#large")), []
    for point in (centre - 120, centre + 120):
        page.mouse.click(*point)
        saved(page)
        dots.append(np.argwhere(pair_mask(results)[..., 1] == RV))
        assert len(dots[-1]) == pytest.approx(np.pi * 10**2 / 4, rel=0.07)  # a pixel has 4 mm²
        click(page, "Undo")
    scale = np.linalg.norm(dots[1].mean(0) - dots[0].mean(0)) / np.hypot(240, 240)

    def assert_disc(radius):
        saved(page)
        drawn = np.argwhere(pair_mask(results)[..., 1] == RV)
        assert len(drawn) == pytest.approx(np.pi * (radius * scale) ** 2, rel=0.05)
        assert drawn.mean(0) == pytest.approx(dots[0].mean(0), abs=0.4)

    for name in ("LV", "MYO"):
        click(page, f"Remove {name}")
    button(page, "Trace RV").click()
    drag(page, circle(centre - 120, 100, 24))
    assert_disc(100)
    points = circle(centre - 120, 70, 6)  # as a hexagon it would be a sixth smaller
    for point in (*points, centre):  # Z takes the last back
        page.mouse.click(*point)
    page.mouse.wheel(0, 100)
    for key in ("ArrowDown", "s", "n", "p", "z"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Slice 5").click()
    expect(page.locator("#note")).to_contain_text("Finish this first")
    assert shown(page) == "Slice 2 · Frame 1 (ED)"
    page.mouse.click(*points[0])
    assert_disc(70)

    page.goto(f"{served}#subject=cine")
    expect(page.locator("#name")).to_have_text("cine")
    expect(button(page, "Move")).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize(("key", "is_in"), [("i", True), ("o", False)])
def test_one_key_settles_a_doubtful_slice_whichever_way_it_fell(visits, server, page, key, is_in):
    def held(index):
        return set(voxels(next(visits.glob("ann/visit1/*_seg.nii.gz")))[:, :, index, 0].flat)

    visit(page, server.start(visits), "ann/visit1")
    expect(page.locator("#captions")).to_contain_text("Doubtful LV, now in")
    assert [n + 1 for n, text in enumerate(page.locator("#slices span").all_inner_texts()) if "?" in text] == [1, 6]
    press(page, key, *["ArrowDown"] * 5)
    expect(page.locator("#captions")).to_contain_text("Doubtful RV, now out")
    press(page, key)
    saved(page)
    assert (LV in held(0), MYO in held(0), RV in held(5)) == (is_in, is_in, is_in)
    assert "?" not in page.locator("#by-slice").inner_text() + page.locator("#slices").inner_text()
    expect(page.locator("#flags")).not_to_contain_text("doubtful end")
    press(page, "i" if key == "o" else "o")
    expect(page.locator("#note")).to_contain_text("no doubt")


def test_the_next_subject_opens_at_its_flags_and_a_reload_keeps_the_place_in_the_list(results, served, page):
    visit(page, served)
    page.get_by_label("Unreviewed").check()
    first, second, third = names(page)
    page.get_by_role("link", name=first, exact=True).click()
    expect(page.locator("#name")).to_have_text(first)
    press(page, "m")
    assert not is_in_sight(page.locator("#flag-title"))
    press(page, "a", "n")
    expect(page.locator("#name")).to_have_text(second)
    assert is_in_sight(page.locator("#flag-title"))
    click(page, "Accept")
    page.reload()
    expect(page.locator("#position")).to_have_text("1 of 2")
    press(page, "n")
    expect(page.locator("#name")).to_have_text(third)
