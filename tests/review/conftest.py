import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from scripts.review.report import write_report
from scripts.study import Study

from ..fixed import predicted, segment_fixed
from ..helpers import save
from ..phantoms import RV, phantom
from .serving import Server

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FIREFOX = os.environ.get("UAVIT_FIREFOX")  # its program, to test in that instead


@pytest.fixture(scope="package")
def browser():
    if not (FIREFOX or CHROMIUM):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        if FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which(FIREFOX))
        else:
            yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])  # emulating one is slow


@pytest.fixture
def chromium_only():
    if FIREFOX:
        pytest.skip("Playwright cannot do this in Firefox")


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        events = []
        context.on("weberror", lambda error: events.append(error.error))
        context.on("dialog", lambda dialog: events.append(dialog.type) if dialog.type != "beforeunload" else None)
        context.on("dialog", lambda dialog: dialog.dismiss())
        context.on(
            "request", lambda r: re.match(r"file:|data:|blob:|http://127\.0\.0\.1", r.url) or events.append(r.url)
        )
        yield context.new_page()
        assert events == []


@pytest.fixture
def server():
    yield (own := Server())
    own.stop()


@pytest.fixture
def served(results, server):
    return server.start(results)


def _as_drawn(scan):
    """The hundreds of the image are its label. The network left the RV out of the first visit's last slice."""
    mask = (scan.voxels // 100).astype(np.uint8)
    guess = np.zeros_like(mask)
    if scan.subject == "ann/visit1":
        last, guessed = scan.grid.numbered(mask)[:, -1], scan.grid.numbered(guess)[:, -1]
        guessed[last == RV], last[last == RV] = RV, 0
    return predicted(scan, mask, guess)


@pytest.fixture(scope="package")
def followed(tmp_path_factory):
    """One heart at two visits. The first has 6 slices from the base, and 6 frames with ED first and ES fourth.

    The second has 8 slices, of which the first two are empty and the third is the apex, and 12 frames with ED third.
    At the first's ED, the network doubts the LV that it drew at the base, and the RV that it left out at the apex.
    """
    root, noise = tmp_path_factory.mktemp("followed"), np.random.default_rng(0)
    beat = np.stack([phantom(31, np.sin(np.pi * n / 12) ** 2)[1] for n in range(12)], axis=-1) * np.int16(100)
    later = np.pad(np.roll(beat, 2, axis=-1)[:, :, ::-1], [(0, 0), (0, 0), (2, 0), (0, 0)])
    for name, cine in (("visit1", beat[..., ::2]), ("visit2", later)):
        save(root / "scans" / "ann" / name / "cine.nii", cine + noise.integers(99, size=cine.shape, dtype=np.int16))
        (root / "scans" / "ann" / name / "Info.cfg").write_text("Sex: F\nAge: 50\nHeight: 150\nWeight: 45")
    study = Study(segment_fixed(root / "scans", root / "out", predict=_as_drawn))
    [result] = study.by_subject()["ann/visit1"]
    ed, *others = result.record.frames
    ends = [
        {"structure": "LV", "slice": 1, "chance": 0.45, "voxels": -ed.slice_voxels["LV"][0]},
        {"structure": "RV", "slice": 6, "chance": 0.45, "voxels": 150},
    ]
    study.update(result.with_record(frames=[replace(ed, unsure_ends=ends), *others]))
    write_report(study)
    return root / "out"


@pytest.fixture
def visits(followed, tmp_path):
    return shutil.copytree(followed, tmp_path / "visits")
