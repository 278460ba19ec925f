"""Two visits side by side, normal ranges, and a second read that sees nothing of the first."""

import json
import re

import pytest
from playwright.sync_api import expect

from ..helpers import rows, table
from .browsing import button, click, names, pixels, press, shown, visit
from .serving import edit, review_client


def beside(page):
    return page.locator("#other")


def test_the_other_visit_is_at_the_same_level_and_phase(visits, page):
    visit(page, (visits / "report.html").as_uri(), "ann/visit1", "&slice=1&frame=1")
    for keys, ours, theirs in (
        ([], "Slice 1 base · Frame 1 (ED)", "Slice 8 base · Frame 3 (ED)"),
        (["ArrowDown", "ArrowRight"], "Slice 2 · Frame 2", "Slice 7 · Frame 5"),
        (["s"], "Slice 2 · Frame 4 (ES)", "Slice 7 · Frame 9 (ES)"),
        (["ArrowDown", "ArrowRight", "ArrowRight"], "Slice 3 · Frame 6", "Slice 6 · Frame 1"),
    ):
        press(page, *keys)
        expect(beside(page)).to_have_attribute("aria-label", theirs)
        assert shown(page) == ours
    same = pixels(page, "#other")
    click(page, "Shift the other visit a slice up")
    assert (beside(page).get_attribute("aria-label"), pixels(page, "#other") == same) == ("Slice 5 · Frame 1", False)
    page.get_by_role("link", name="Open it here").click()
    expect(page.locator("#large")).to_have_attribute("aria-label", "Slice 5 · Frame 1")
    expect(beside(page)).to_have_attribute("aria-label", "Slice 4 · Frame 6")
    press(page, *["ArrowUp"] * 4)
    expect(beside(page)).to_have_attribute("aria-label", "No slice here · Frame 6")
    page.get_by_label("Beside it").select_option("Nothing")
    expect(beside(page)).to_be_hidden()


def test_the_changes_and_their_flags_follow_an_edit_of_the_first_visit(visits, server, page):
    visit(page, server.start(visits), "ann/visit1", "&slice=1&frame=1")
    box = page.locator("#change-box")
    expect(box).to_contain_text("doubtful")
    expect(box).to_contain_text("The 90% intervals are about another reader, and cannot judge a change")
    click(page, "Remove LV")
    expect(box).to_contain_text("alone being corrected")
    [row] = [row for row in rows(visits / "changes.csv") if row["measurement"] == "lv_edv_ml"]
    cells = box.locator("tr", has_text="LV EDV").locator("td").all_inner_texts()
    assert list(map(float, cells)) == pytest.approx([float(row[x]) for x in ("before", "after", "change")], abs=0.51)
    assert (float(row["change"]) > 20, cells[2][0]) == (True, "+")


def test_values_outside_their_normal_range_are_marked_on_screen_and_paper_and_not_flagged(visits, page, chromium_only):
    visit(page, (visits / "report.html").as_uri(), "ann/visit2")
    row, marked = table(visits)["ann/visit2"], page.locator("#values tr:has(.mark)")
    assert float(row["lv_ef_percent"]) < 54
    assert "lv_mass_g_m2" in row["outside_reference"]
    expect(page.locator("#headline > span", has_text="LV mass").locator(".mark")).to_be_visible()
    for media in ("screen", "print"):
        page.emulate_media(media=media)
        assert marked.count() == len(row["outside_reference"].split("; ")) < 6
        assert re.search(r"normal 54 to 79\s+↓", marked.filter(has_text="LV EF").inner_text())
        expect(page.locator("#value-box .ranges")).to_be_visible()
    assert "normal" not in page.locator("#flag-box").inner_text()


def test_a_second_read_is_named_and_its_server_gives_away_nothing_of_the_first(visits, server, page):
    def everything(client):
        """All that a page is given, but for the stamp of the folder's last change."""
        text = client.get("/").text
        files = re.findall(r"report/\w+\.js", text)
        given = [client.get(f"/{path}").text for path in (*files, *(f"subject?name={x}" for x in table(visits)))]
        return [text, sorted(given), client.get("/revisions").json["revisions"]]

    first, second = review_client(visits, reader="Kim"), review_client(visits, read="again")
    untouched = everything(second)
    for subject, kind, fields in (
        ("ann/visit1", "remove", {"structure": "LV", "slice": 0, "moment": 0}),
        ("ann/visit1", "accept", {}),
        ("ann/visit2", "remove", {"structure": "RV", "slice": 4, "moment": None}),
        ("ann/visit2", "ES", {"moment": 6}),
    ):
        assert edit(first, subject, kind, **fields).status_code == 200
    assert everything(second) == untouched
    assert edit(first, "ann/visit2", "exclude", reason="arrhythmia").status_code == 200
    assert everything(review_client(visits, read="again")) == untouched
    theirs = first.get("/subject?name=ann/visit1").json["scans"][0]["masks"]
    paths = [theirs, *(path.name for path in visits.iterdir() if path.is_file() and path.name != "report.html")]
    assert (first.get(f"/{theirs}").status_code, {second.get(f"/{path}").status_code for path in paths}) == (200, {404})

    unseen = everything(first)
    visit(page, server.start(visits, read="again"))
    expect(page.locator("#cohort .read")).to_have_text("Read: again")
    assert (page.locator("#links a").count(), names(page)) == (0, [x for x, _ in untouched[2]])
    page.get_by_role("link", name="ann/visit2").click()
    expect(page.locator("#subject .read")).to_have_text("Read: again")
    click(page, "Remove MYO")
    expect(button(page, "Restore MYO")).to_be_enabled()
    assert everything(first) == unseen
    assert "again" not in json.dumps(unseen[1:])
