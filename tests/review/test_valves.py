"""The long-axis views, and the valves that are set in them."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage

from scripts.measures.record import LongAxis
from scripts.review.report import write_report
from scripts.study import Study
from scripts.study.long_axes import long_axes_bytes
from scripts.study.result import LONG_AXES

from ..helpers import table
from ..phantoms import LV
from .browsing import alarms, button, click, drag, is_in_sight, pair_mask, press, saved, shown, visit


def view_through(name, spots_mm, sideways):
    """It is turned in its plane, has oblong pixels, and shows only the two spots."""
    sideways, up = np.array(sideways), np.array([0, 0, 1])
    down, across = (0.6 * sideways + 0.8 * up) * 1.5, (0.6 * up - 0.8 * sideways) * 1.1
    origin = spots_mm.mean(axis=0) - 70 * down - 60 * across
    affine = np.vstack([np.column_stack([np.cross(up, sideways), down, across, origin]), (0, 0, 0, 1)])
    mm = origin + np.mgrid[:120, :140].transpose(1, 2, 0) @ [down, across]
    nearest = np.linalg.norm(mm[:, :, None] - spots_mm, axis=-1).min(axis=-1)
    return LongAxis(name, [1, 120, 140], affine.tolist(), name), np.exp(-((nearest / 4) ** 2))[None]


@pytest.fixture
def hinges_mm(results):
    """Of the pair's mitral valve, by view. Those of the first lie in slices 2 and 3."""
    x, y = 2 * np.argwhere(pair_mask(results)[..., 1] == LV).mean(axis=0)
    hinges = np.array([[(x - 18, y, 8), (x + 18, y, 18)], [(x, y - 18, 11), (x, y + 18, 15)]])
    views = [view_through("4ch", hinges[0], (1, 0, 0)), view_through("2ch", hinges[1], (0, 1, 0))]
    result = (study := Study(results)).by_subject()["pair"][0]
    study.file(result.name, LONG_AXES).write_bytes(long_axes_bytes(views))
    study.update(result.with_record(long_axes=tuple(view for view, _ in views)))
    write_report(study)
    return hinges


def spots_on_screen(page, number):
    canvas = page.locator("#axes canvas").nth(number)
    image = Image.open(io.BytesIO(base64.b64decode(canvas.evaluate("own => own.toDataURL()").partition(",")[2])))
    bright = np.array(image)[..., :3].min(axis=2) > 200
    spots, count = ndimage.label(ndimage.binary_opening(bright, np.ones((4, 4))))
    box = canvas.bounding_box()
    return np.array(ndimage.center_of_mass(bright, spots, range(1, count + 1)))[:, ::-1] + 0.5 + (box["x"], box["y"])


def click_each(page, spots):
    for spot in spots:
        page.mouse.click(*spot)
    saved(page)


def stored_points(results):
    records = Study(results).subjects().by_name["pair"].records
    return np.array([point for record in records for valve in record.valves for point in valve.points])


def test_a_view_leads_to_a_slice_and_can_be_enlarged_and_printed(results, hinges_mm, page):
    visit(page, (results / "report.html").as_uri(), "pair", "&slice=5&frame=1")
    press(page, "c")
    small = page.locator("#axes canvas").first.bounding_box()
    button(page, "Enlarge 4 chambers").click()
    assert page.locator("#axes canvas").first.bounding_box()["height"] > 2.5 * small["height"]
    for spot, number in zip(spots_on_screen(page, 0), (2, 3), strict=True):
        page.mouse.click(*spot)
        assert shown(page) == f"Slice {number} · Frame 1 (ED)"
    button(page, "Enlarge 4 chambers").click()
    assert page.locator("#axes canvas").first.bounding_box() == small
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#sheets canvas").count() == 2 * (6 + 2)


def test_hinges_of_two_views_make_one_valve_and_each_can_be_dragged(results, hinges_mm, served, page):
    before = float(table(results)["pair"]["lv_edv_ml"])
    visit(page, served, "pair", "&slice=5&frame=1")
    press(page, "c")
    button(page, "LV valve").click()
    first, second = spots_on_screen(page, 0), spots_on_screen(page, 1)
    click_each(page, [first[0], first[0] + (0, 40)])
    expect(alarms(page)).to_contain_text("tilted 90 degrees")
    click_each(page, first + np.array([0, 12]))
    expect(alarms(page)).to_be_empty()
    click_each(page, [*second, *first])  # the first view's are replaced, with no wait between the two edits
    assert stored_points(results) == pytest.approx(hinges_mm[::-1].reshape(4, 3), abs=0.8)
    assert float(table(results)["pair"]["lv_edv_ml"]) < 0.8 * before

    points, pixels_a_mm = stored_points(results), np.linalg.norm(first[1] - first[0]) / np.hypot(36, 10)
    drag(page, [first[1], first[1] - (0, 5), first[1] - (0, 8 * pixels_a_mm)])
    saved(page)
    points[3, 2] -= 8
    assert stored_points(results) == pytest.approx(points, abs=0.8)

    press(page, "s")
    click_each(page, [*(first + np.array([0, 2 * pixels_a_mm])), *(second + np.array([0, 2 * pixels_a_mm]))])
    mapse = page.locator("#valves > span", has_text="MAPSE")
    assert (float(mapse.locator("b").inner_text()), is_in_sight(mapse)) == (pytest.approx(2 + 8 / 4, abs=0.8), True)
    for frame in ("Frame 1 (ED)", "Frame 8 (ES)"):  # whichever is shown
        click(page, f"Clear LV valve, {frame}")
    assert (float(table(results)["pair"]["lv_edv_ml"]), stored_points(results).size) == (before, 0)


def test_a_finger_that_scrolls_sets_no_valve_and_one_that_taps_does(results, hinges_mm, served, browser, chromium_only):
    with browser.new_context(viewport={"width": 400, "height": 800}, has_touch=True) as context:
        visit(page := context.new_page(), served, "pair", "&slice=5&frame=1")
        press(page, "c", "l")
        screen = context.new_cdp_session(page)

        def swipe(x, y, by):
            points = [[{"x": x, "y": y + by * step / 4}] for step in range(5)]
            for kind, touches in zip(["Start", *["Move"] * 4, "End"], [*points, []], strict=True):
                screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})

        def centred_spots():
            page.locator("#axes").evaluate("(own) => own.scrollIntoView({ block: 'center' })")
            return spots_on_screen(page, 0).tolist()

        for spot in centred_spots():
            page.touchscreen.tap(*spot)
        saved(page)
        assert (points := stored_points(results)) == pytest.approx(hinges_mm[0], abs=1.5)
        (left, right), top = centred_spots(), page.evaluate("scrollY")
        swipe(*right, -24)  # a browser takes up to 16 pixels for a tap
        saved(page)
        assert (stored_points(results)[1, 2] < points[1, 2] - 10, page.evaluate("scrollY")) == (True, top)
        points = stored_points(results)
        for x in (left[0] - 20, right[0] + 30):
            swipe(x, left[1] + 70, -30)
        page.wait_for_function(f"scrollY > {top}")
        saved(page)
        assert stored_points(results) == pytest.approx(points)
        expect(page.locator("#note")).to_contain_text("Click both hinges")
        expect(alarms(page)).to_be_empty()
