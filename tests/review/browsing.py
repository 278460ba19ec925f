"""Driving the page in a browser."""

import numpy as np
from playwright.sync_api import expect

from ..helpers import voxels

expect.set_options(timeout=30_000)


def visit(page, address, subject=None, place=""):
    page.goto(address + (f"#subject={subject}{place}" if subject else ""))
    expect(page.locator("#slices button" if subject else "#table tbody tr").first).to_be_visible()


def names(page):
    return page.locator("#table tbody th a").all_text_contents()


def pixels(page, canvas="#large"):
    return page.locator(canvas).first.evaluate("canvas => canvas.toDataURL()")


def shown(page):
    return page.locator("#large").get_attribute("aria-label")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def saved(page):
    expect(page.locator("body.busy")).to_have_count(0)


def click(page, name):
    button(page, name).click()
    saved(page)


def drag(page, points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point)
    page.mouse.up()


def circle(centre, radius, count):
    turns = 2 * np.pi * np.arange(count) / count
    return (np.array(centre) + radius * np.column_stack([np.cos(turns), np.sin(turns)])).tolist()


def middle(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def alarms(page):
    return page.get_by_role("alert")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def hold_next_edit(page):
    """It stays on its way until the returned function is called."""
    page.evaluate(
        """() => {
          const send = fetch;
          const released = new Promise((release) => (window.release = release));
          window.fetch = async (address, post) => (post && (await released), send(address, post));
        }"""
    )
    return lambda: page.evaluate("release()")


def is_in_sight(locator):
    """All of it is within the window, and nothing lies over its middle."""
    return locator.evaluate(
        """(own) => {
          const { left, right, top, bottom } = own.getBoundingClientRect();
          const over = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
          return left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight && own.contains(over);
        }"""
    )


def pair_mask(results):
    return voxels(results / "pair" / "phantom006_frame01_seg.nii.gz")


def changed_slices(mask, before):
    return np.flatnonzero((mask != before).any(axis=(0, 1))).tolist()
