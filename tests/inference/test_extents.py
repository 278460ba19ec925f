from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from scripts.inference.extents import decide, decide_together, likeliest_runs
from scripts.scans.formats.opened import make_header
from scripts.scans.grid import grid_of

from ..helpers import ACDC_ANATOMY


@pytest.mark.parametrize("seed", range(20))
def test_the_runs_are_the_likeliest_of_all_that_are_allowed(seed):
    rng = np.random.default_rng(seed)
    log_odds, turn = rng.normal(size=(4, 3)), rng.integers(4)
    runs = [set(), *(set(range(start, stop)) for start in range(3) for stop in range(start + 1, 4))]
    allowed = [
        beat
        for beat in product(runs, repeat=4)
        if all(beat[n] <= beat[n - 1] if n <= turn else beat[n] >= beat[n - 1] for n in (1, 2, 3))
    ]
    best = max(allowed, key=lambda beat: sum(log_odds[n, list(run)].sum() for n, run in enumerate(beat)))
    assert tuple(set(np.flatnonzero(row)) for row in likeliest_runs(log_odds, turn)) == best


def noisy_beat(seed, frames=24):
    """The first slice leaves in systole, which is half a beat after a random frame."""
    rng = np.random.default_rng(seed)
    filling = np.cos(2 * np.pi * (np.arange(frames) / frames + rng.random()))
    presence = np.full((frames, 7, 3), 6.0)
    presence[:, 0], presence[:, -1] = 3 * filling[:, None], -1
    areas = np.broadcast_to(2 + filling[:, None, None], presence.shape)
    return presence + rng.normal(0, 1.5, presence.shape), areas, filling


@pytest.mark.parametrize("seed", range(10))
def test_a_slice_leaves_and_enters_once_whichever_way_the_stack_runs(seed):
    presence, areas, filling = noisy_beat(seed)
    held = decide(presence, areas, True, ACDC_ANATOMY)
    assert (held != np.roll(held, 1, axis=0)).sum(0).max() == 2
    assert held[filling.argmax(), 0].all()
    assert not held[filling.argmin(), 0].any()
    np.testing.assert_array_equal(decide(presence[:, ::-1], areas[:, ::-1], True, ACDC_ANATOMY), held[:, ::-1])


def scan(name, first_slice, area, shift_mm=0):
    affine = np.diag([2.0, 2.0, 10.0, 1.0])
    affine[2, 3] = shift_mm
    presence = np.full((1, 4, 3), 5.0)
    presence[:, 0] = first_slice
    evidence = {"presence": presence, "areas": np.full_like(presence, area)}
    read = SimpleNamespace(name=name, frames=[0], grid=grid_of(make_header((32, 32, 4), "f4", affine)))
    return {"scan": read, "evidence": evidence, "anatomy": ACDC_ANATOMY}


@pytest.mark.parametrize("names", [("a_frame01", "a_frame09"), ("a_frame09", "a_frame01"), ("a_ED", "a_ES")])
@pytest.mark.parametrize(
    ("at_ed", "at_es", "shift_mm", "expected"),
    [(-1, 2, 0, [True, True]), (-2, 1, 0, [False, False]), (1, -2, 0, [True, False]), (-1, 2, 10, [False, True])],
)
def test_no_slice_is_held_in_systole_alone_unless_the_files_lie_apart(names, at_ed, at_es, shift_mm, expected):
    es, ed = decide_together([scan(names[1], at_es, 50, shift_mm), scan(names[0], at_ed, 100)])
    assert [held[0, 0, 0] for held in (ed, es)] == expected
