"""A reader's corrections under `uavit review`, in a real browser and with real pointer events."""

import base64
import io
import re
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage
from werkzeug.serving import make_server

from scripts.measures.record import LongAxis
from scripts.review.report import write_report
from scripts.review.server import make_app
from scripts.study import Study

from ..helpers import MARKUP, table, voxels
from ..phantoms import RV
from .browsing import button, circle, click, drag, middle, names, pixels, saved, shown, visit
from .serving import TOKEN, review_client


@pytest.fixture
def served(results):
    server = make_server("127.0.0.1", 0, make_app(Study(results), TOKEN, "Reader 1"), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield f"http://127.0.0.1:{server.server_port}/?token={TOKEN}"
    server.shutdown()


def pair_mask(results):
    return voxels(results / "pair" / "phantom006_frame01_seg.nii.gz")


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


def test_quick_strokes_wait_their_turn_and_nothing_leaves_without_them(results, served, page):
    visit(page, served, "pair", "&slice=2&frame=1")
    before, held, centre = pair_mask(results), [], middle(page.locator("#large"))
    page.route("**/edit?*", lambda route: held.append(route), times=1)
    page.keyboard.press("e")
    for _ in range(3):
        drag(page, [centre - 20, centre + 20])
        page.keyboard.press("ArrowDown")
    page.keyboard.press("a")
    expect(page.locator("#note")).to_contain_text("Not accepted")
    with page.expect_event("dialog") as warning:
        page.evaluate("setTimeout(() => location.reload())")
    assert warning.value.type == "beforeunload"
    with page.expect_download() as download:
        button(page, "Save").click()
        held[0].continue_()
    assert np.flatnonzero((pair_mask(results) != before).any(axis=(0, 1))).tolist() == [1, 2, 3]
    text = download.value.path().read_text()
    assert (table(results)["pair"]["edited"].split("; ")[0] in text, TOKEN in text) == (True, False)


def remove_elsewhere(results, index):
    client = review_client(results)
    edit = {"subject": "pair", "kind": "remove", "structure": "LV", "slice": index, "moment": 0}
    revision = client.get("/subject?name=pair").json["revision"]
    assert client.post("/edit", json=edit | {"revision": revision}).status_code == 200


def test_a_tab_that_is_out_of_date_accepts_nothing_and_loses_nothing(results, served, page):
    alarm = page.get_by_role("alert")
    page.route("**/revisions?*", lambda route: route.fulfill(json={}))  # it has not heard yet
    visit(page, served, "pair", "&slice=2&frame=1")
    before = pair_mask(results)
    remove_elsewhere(results, 5)
    button(page, "Accept").dblclick()
    expect(alarm).to_contain_text("Out of date")
    page.keyboard.press("a")
    click(page, "Refresh")
    expect(alarm).to_be_empty()
    assert table(results)["pair"]["accepted"] == ""
    expect(page.locator("#note")).not_to_contain_text("your last edit")

    remove_elsewhere(results, 4)
    page.keyboard.press("e")
    page.mouse.click(*middle(page.locator("#large")))
    expect(alarm).to_contain_text("1 edit is not saved")
    button(page, "Refresh and save").click()
    expect(alarm).to_be_empty()
    saved(page)
    assert np.flatnonzero((pair_mask(results) != before).any(axis=(0, 1))).tolist() == [1, 4, 5]

    page.unroute_all()
    remove_elsewhere(results, 3)
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(alarm).to_contain_text("Out of date")
    expect(button(page, "Accept")).to_be_disabled()


def test_a_server_that_is_silent_is_named_and_the_edit_waits_for_it(results, served, page):
    visit(page, served, "pair", "&slice=2&frame=1")
    page.context.set_offline(True)
    button(page, "Remove RV").click()
    page.evaluate("location.hash = 'subject=cine'")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.get_by_role("alert")).to_contain_text("1 edit is not saved")
    page.context.set_offline(False)
    expect(page.locator("#status")).to_have_text("edited")
    expect(page.get_by_role("alert")).to_be_empty()
    assert RV not in pair_mask(results)[..., 1]


def add_view(results, spots_mm):
    """A long-axis view through two spots at one y, turned in its plane and with oblong pixels. It shows only those."""
    down, across = np.array([0.6, 0, 0.8]) * 1.5, np.array([-0.8, 0, 0.6]) * 1.1
    origin = spots_mm.mean(axis=0) - 70 * down - 60 * across
    affine = np.vstack([np.column_stack([(0, 1, 0), down, across, origin]), (0, 0, 0, 1)])
    mm = origin + np.mgrid[:120, :140].transpose(1, 2, 0) @ [down, across]
    nearest = np.linalg.norm(mm[:, :, None] - spots_mm, axis=-1).min(axis=-1)
    image = np.exp(-((nearest / 4) ** 2))
    folder = Study(results)
    record = folder.by_subject()["pair"][0]
    np.savez(folder.file(record.name, "_long_axes.npz"), spots=image[None])
    with folder.commit() as draft:
        draft.write_record(replace(record, long_axes=[LongAxis("4ch", [1, 120, 140], affine.tolist(), "spots")]))
    write_report(folder)


def spots_on_screen(page):
    image = Image.open(io.BytesIO(base64.b64decode(pixels(page, "#axes canvas").partition(",")[2])))
    bright = np.array(image)[..., :3].min(axis=2) > 200
    spots, count = ndimage.label(ndimage.binary_opening(bright, np.ones((4, 4))))
    box = page.locator("#axes canvas").bounding_box()
    return np.array(ndimage.center_of_mass(bright, spots, range(1, count + 1)))[:, ::-1] + 0.5 + (box["x"], box["y"])


def test_a_long_axis_view_leads_to_a_slice_and_two_clicks_set_a_valve(results, served, page):
    x, y = 2 * np.argwhere(pair_mask(results)[..., 1] == 3).mean(axis=0)
    hinges_mm = np.array([(x - 18, y, 8), (x + 18, y, 18)])  # in slices 2 and 3
    add_view(results, hinges_mm)
    before = float(table(results)["pair"]["lv_edv_ml"])
    visit(page, served, "pair", "&slice=5&frame=1")
    page.keyboard.press("c")
    for spot, number in zip(spots_on_screen(page), (2, 3), strict=True):
        page.mouse.click(*spot)
        assert shown(page) == f"Slice {number} · Frame 1 (ED)"
    page.keyboard.press("ArrowDown")
    button(page, "LV valve").click()
    spots = spots_on_screen(page)
    for pair, words in (([spots[0], spots[0] + (0, 40)], "tilted 90 degrees"), (spots, re.compile("^$"))):
        for spot in pair:
            page.mouse.click(*spot)
        saved(page)
        expect(page.get_by_role("alert")).to_contain_text(words)
    [valve] = [valve for record in Study(results).by_subject()["pair"] for valve in record.valves]
    assert (valve.structure, np.array(valve.points)) == ("LV", pytest.approx(hinges_mm, abs=0.8))
    assert float(table(results)["pair"]["lv_edv_ml"]) < 0.8 * before
    click(page, "Clear this valve")
    assert float(table(results)["pair"]["lv_edv_ml"]) == before
