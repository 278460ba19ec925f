"""No edit, acceptance or exclusion is lost, made twice, or made on another subject."""

import errno
import os
import shutil

import pytest
from playwright.sync_api import expect

from scripts.study import Study

from ..helpers import table
from ..phantoms import RV
from .browsing import (
    alarms,
    button,
    changed_slices,
    click,
    drag,
    hold_next_edit,
    is_in_sight,
    middle,
    names,
    pair_mask,
    press,
    saved,
    visit,
)
from .serving import edit, review_client


def kinds(results, subject="pair"):
    return [step.kind for step in Study(results).log(subject).steps]


def erase_in_slices(page, count):
    centre = middle(page.locator("#large"))
    press(page, "e")
    for _ in range(count):
        drag(page, [centre - 20, centre + 20])
        press(page, "ArrowDown")


def remove_elsewhere(results, index):
    assert edit(review_client(results), "pair", "remove", structure="LV", slice=index, moment=0).status_code == 200


def test_quick_strokes_wait_their_turn_and_nothing_leaves_without_them(results, served, page, chromium_only):
    visit(page, served, "pair", "&slice=2&frame=1")
    before, release = pair_mask(results), hold_next_edit(page)
    erase_in_slices(page, 3)
    expect(page.locator("#saving")).to_have_text("Saving 3 edits…")
    with page.expect_event("dialog") as warning:
        page.evaluate("setTimeout(() => location.reload())")
    assert warning.value.type == "beforeunload"
    with page.expect_download() as download:
        button(page, "Save").click()
        release()
    assert changed_slices(pair_mask(results), before) == [1, 2, 3]
    text, key = download.value.path().read_text(), page.evaluate("import('data').then((x) => x.cohort.server.key)")
    assert table(results)["pair"]["edited"].split("; ")[0] in text
    assert [secret for secret in (served.partition("token=")[2], key) if secret in text] == []


def test_strokes_and_an_acceptance_outlive_a_restart_and_go_to_no_other_server(results, server, page, tmp_path):
    other = shutil.copytree(results, tmp_path / "other")
    visit(page, old := server.start(results), "pair", "&slice=2&frame=1")
    before = pair_mask(results)
    server.stop()
    erase_in_slices(page, 3)
    press(page, "a", "p", "n")
    expect(alarms(page)).to_contain_text("The server does not answer")
    expect(alarms(page)).to_contain_text("4 edits are not saved: erase in slice 2 of frame 1 (ED) (pair); erase in")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for folder, options in ((other, {}), (results, {"read": "again"}), (results, {"reader": "Reader 2"})):
        server.start(folder, **options)
        expect(alarms(page)).to_contain_text("serves another folder, read or reader")
        server.stop()
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(alarms(page)).to_contain_text("The server does not answer")
    assert {url.split("=")[0].rpartition("/")[2] for url in asked} == {"hello?challenge"}
    assert kinds(other) + kinds(results) == []

    new = server.start(results)
    expect(alarms(page)).to_be_empty()
    saved(page)
    assert (kinds(results), changed_slices(pair_mask(results), before)) == (["paint"] * 3 + ["accept"], [1, 2, 3])
    assert new != old
    page.reload()
    expect(page.locator("#name")).not_to_be_empty()
    assert page.url.startswith(new)


@pytest.mark.parametrize("lost", ["edit", "report/"])
def test_an_edit_whose_answer_or_whose_mask_is_lost_is_made_once(results, served, page, lost):
    visit(page, served, "pair", "&slice=2&frame=1")
    page.evaluate(
        """(lost) => {
          const send = fetch;
          window.fetch = async (address, post) => {
            const response = await send(address, post);
            if (!address.startsWith(lost)) return response;
            window.fetch = send;
            throw new TypeError("the server was killed before it answered");
          };
        }""",
        lost,
    )
    press(page, "Digit1", "a")
    expect(page.locator("#status")).to_have_text("accepted")
    assert kinds(results) == ["remove", "accept"]
    expect(button(page, "Restore RV")).to_be_enabled()
    expect(alarms(page)).to_be_empty()


def test_an_edit_waits_while_the_disk_is_full(results, served, page, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    visit(page, served, "pair", "&slice=2&frame=1")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        button(page, "Remove RV").click()
        expect(alarms(page)).to_contain_text("No space left on device. 1 edit is not saved: remove RV in slice 2")
        button(page, "Print").click()
        expect(alarms(page)).to_contain_text("Nothing was written")
        bottom = alarms(page).evaluate("(own) => own.getBoundingClientRect().bottom")
        assert bottom <= page.locator("#note").bounding_box()["y"]
        assert all(map(is_in_sight, alarms(page).locator("p").all()))
        assert kinds(results) == []
    expect(page.locator("#status")).to_have_text("edited")
    assert (kinds(results), RV in pair_mask(results)[..., 1]) == (["remove"], False)


def test_the_subject_that_was_asked_about_is_the_one_excluded(results, served, page):
    visit(page, served)
    first, second = (name for name in names(page) if name in ("pair", "cine"))
    page.get_by_role("link", name=first, exact=True).click()
    expect(page.locator("#name")).to_have_text(first)
    page.evaluate(f"location.hash = 'subject={second}'")
    for subject, behind in ((second, page.locator("#name", has_text=first)), (first, page.locator("#cohort"))):
        expect(page.locator("#name")).to_have_text(subject)
        press(page, "x")
        page.keyboard.type(f"not {subject}")
        page.evaluate("history.back()")
        expect(behind).to_be_visible()
        expect(page.locator("#to-exclude")).to_have_text(subject)
        page.locator("#reason").press("Enter")
        saved(page)
        assert table(results)[subject]["excluded"] == f"not {subject}"
    expect(page.locator("#table .badge.excluded")).to_have_count(2)
    assert (kinds(results, first), kinds(results, second)) == (["exclude"], ["exclude"])


@pytest.mark.parametrize("meanwhile", ["nothing", "another tab"])
def test_accepting_right_after_an_edit_holds_or_says_for_good_that_it_did_not(results, served, page, meanwhile):
    assert edit(review_client(results), "pair", "accept").status_code == 200
    visit(page, served, "pair", "&slice=2&frame=1&sort=-subject")
    release = hold_next_edit(page)
    press(page, "Digit1", "a", "n")
    expect(page.locator("#saving")).to_have_text("Saving 2 edits…")
    expect(page.locator("#note")).to_have_text("Opening cine…")
    if meanwhile == "another tab":
        remove_elsewhere(results, 5)
    release()
    expect(page.locator("#name")).to_have_text("cine")
    if meanwhile == "another tab":
        click(page, "Refresh and save")
        expect(page.locator("#saving")).to_be_empty()
        press(page, "p")
        expect(page.locator("#name")).to_have_text("pair")
        expect(alarms(page)).to_contain_text("pair is not accepted: it was changed elsewhere")
    assert (bool(table(results)["pair"]["accepted"]), RV in pair_mask(results)[..., 1]) == (
        meanwhile == "nothing",
        False,
    )
    assert kinds(results, "cine") == []


def test_a_refusal_stops_the_acceptance_behind_it_and_goes_with_the_next_edit(results, served, page):
    visit(page, served, "pair", "&slice=2&frame=1")
    release = hold_next_edit(page)
    outside = {"kind": "paint", "slice": 1, "moment": 0, "pixels": [-1], "structure": None}
    page.evaluate("async (edit) => (await import('server')).send(edit)", outside)
    press(page, "a")
    release()
    expect(alarms(page)).to_contain_text("Not saved: erase in slice 2 of frame 1 (ED) (pair): the brush is outside")
    click(page, "Remove RV")
    expect(alarms(page).locator("span")).to_have_text(["pair is not accepted: an edit before was refused."])
    click(page, "Accept")
    expect(alarms(page)).to_be_empty()
    assert kinds(results) == ["remove", "accept"]


def test_a_tab_that_is_out_of_date_accepts_nothing_and_loses_nothing(results, served, page):
    page.route("**/revisions?*", lambda route: route.fulfill(json={}))  # it has not heard yet
    visit(page, served, "pair", "&slice=2&frame=1")
    before = pair_mask(results)
    remove_elsewhere(results, 5)
    button(page, "Accept").dblclick()
    expect(alarms(page)).to_contain_text("Out of date")
    press(page, "a")
    click(page, "Refresh")
    click(page, "OK")
    expect(alarms(page)).to_be_empty()
    assert table(results)["pair"]["accepted"] == ""

    remove_elsewhere(results, 4)
    press(page, "e")
    page.mouse.click(*middle(page.locator("#large")))
    expect(alarms(page)).to_contain_text("1 edit is not saved")
    button(page, "Refresh and save").click()
    expect(alarms(page)).to_be_empty()
    saved(page)
    assert changed_slices(pair_mask(results), before) == [1, 4, 5]

    page.unroute_all()
    remove_elsewhere(results, 3)
    expect(alarms(page)).to_contain_text("Out of date")
    expect(button(page, "Accept")).to_be_disabled()
