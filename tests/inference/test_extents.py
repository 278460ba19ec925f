from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from scripts.core.anatomy import Anatomy, Structures
from scripts.inference.extents import Evidence, decide, decide_together, in_one_run, once_a_beat
from scripts.scans.formats.opened import make_header
from scripts.scans.grid import grid_of

from ..helpers import ACDC_ANATOMY

VENTRICLE = [150, 500, 900, 1200, 1400, 1500, 1547]  # pixels, from the apex


def drawn(chances, areas=None):
    """The RV, wall and LV, which are all as sure as each other, of a frame that follows a sure and fuller one."""
    areas = np.multiply(chances, 1000) if areas is None else np.array(areas, float)
    areas = np.stack([areas, areas, areas], -1)
    chances = np.tile(np.array(chances, float)[:, None], 3)
    evidence = Evidence(np.stack([np.ones_like(chances), chances]), np.stack([np.full_like(areas, 5000), areas]))
    return decide(evidence, True, ACDC_ANATOMY).present(0.6)[1].T.tolist()


def test_an_end_slice_is_drawn_from_the_threshold():
    assert drawn([0.1, 0.35, 0.59, 1, 1, 1, 0.95, 0.61]) == [[0, 0, 0, 1, 1, 1, 1, 1]] * 3


def test_a_narrow_slice_at_the_apex_needs_only_an_even_chance_and_no_waist_cuts_it_off():
    assert drawn([0.45, 0.55, 1, 1, 1, 0.55], [40, 100, 600, 900, 1000, 550])[0] == [0, 1, 1, 1, 1, 0]
    assert drawn([1] * 7, [400, 100, 600, 900, 1000, 1000, 1000])[0] == [1] * 7


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("atrium", [[1711], [1711, 2827], [1711, 2827, 2500]])
def test_what_lies_beyond_a_waist_is_left_out_with_its_wall(atrium, step):
    areas = [*VENTRICLE, 1064, 107, *atrium]
    assert drawn([1] * len(areas), areas[::step]) == [([1] * 9 + [0] * len(atrium))[::step]] * 3


def test_what_lies_beyond_a_doubted_slice_goes_with_that_slice():
    assert drawn([1] * 7 + [0.65, 1, 1], [1000] * 10)[2] == [1] * 10
    assert drawn([1] * 7 + [0.55, 1, 1], [1000] * 10)[2] == [1] * 7 + [0] * 3
    assert drawn([1] * 7 + [0, 0, 1, 1, 1])[2] == [1] * 7 + [0] * 5


def test_a_poor_slice_in_the_middle_and_a_cavity_that_narrows_are_no_valves():
    assert drawn([1] * 4 + [0.1] + [1] * 4)[2] == [1] * 9
    assert drawn([1] * 8, [526, 358, 401, 427, 530, 469, 383, 271])[2] == [1] * 8  # an ACDC label at end-systole


@pytest.mark.parametrize("seed", range(20))
def test_any_chances_become_one_run_whichever_way_the_stack_lies(seed):
    rng = np.random.default_rng(seed)
    chances, areas = rng.random((2, rng.integers(1, 14))) ** 0.4
    run = in_one_run(chances, 1000 * areas)
    assert (np.diff(run[: run.argmax() + 1]) >= 0).all() and (np.diff(run[run.argmax() :]) <= 0).all()
    np.testing.assert_allclose(in_one_run(chances[::-1], 1000 * areas[::-1]), run[::-1])


def test_weights_that_are_unsure_of_every_slice_draw_them():
    assert drawn([0.2, 0.6, 0.6, 0.6, 0.6, 0.4])[0] == [0, 1, 1, 1, 1, 1]
    assert drawn([0.3] * 6)[0] == [0] * 6


def test_another_organs_slices_need_an_even_chance():
    evidence = Evidence(np.array([0.4, 0.55, 1, 1, 1.0])[None, :, None], np.ones((1, 5, 1)))
    anatomy = Anatomy(Structures(["a"]), ("a",), ("a",), ("a",), joined=True)
    assert decide(evidence, True, anatomy).present(0.6).ravel().tolist() == [0, 1, 1, 1, 1]


def test_a_slice_that_flickers_by_hand():
    np.testing.assert_allclose(
        once_a_beat(expit(np.array([3.0, -1, 1, -4, 2, 0])), 3, np.ones(6)), expit([3, 0, 0, -4, 1, 1])
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_slice_leaves_and_enters_once(seed):
    rng = np.random.default_rng(seed)
    filling = np.cos(2 * np.pi * (np.arange(24) / 24 + rng.random()))
    log_odds = np.full((24, 7, 3), 6.0)
    log_odds[:, 0] = 8 * np.sign(filling)[:, None]
    chances = expit(log_odds + rng.normal(0, 1, log_odds.shape))
    areas = np.broadcast_to(2000 + 1000 * filling[:, None, None], chances.shape)
    found = decide(Evidence(chances, areas), True, ACDC_ANATOMY).present(0.6).astype(int)
    assert (found[:, 1:] == 1).all()
    assert (found[filling.argmax(), 0].tolist(), found[filling.argmin(), 0].tolist()) == ([1] * 3, [0] * 3)
    steps = np.abs(found[:, 0] - np.roll(found[:, 0], 1, axis=0))
    assert steps.sum(0) == pytest.approx([2] * 3)
    np.testing.assert_array_equal(
        decide(Evidence(chances[:, ::-1], areas), True, ACDC_ANATOMY).present(0.6), found[:, ::-1]
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_slice_is_in_or_out_along_the_whole_of_a_plateau(seed):
    """The RV's basal slice fades while the LV stands still, so noise decides which frame is the extreme."""
    rng = np.random.default_rng(seed)
    sizes = np.array([300, 300, 300, 260, 220, 200, 200, 200, 200, 230, 260, 280]) + rng.random(12)
    chances = np.full((12, 6, 3), 0.99)
    chances[:, 0, 0] = [0.9, 0.3, 0.1, 0.1, 0, 0, 0, 0, 0, 0, 0, 0.2]
    chances[:, 1, 0] = [1, 1, 1, 1, 1, 0.9, 0.7, 0.3, 0.5, 0.9, 1, 1]
    present = decide(Evidence(chances, chances * sizes[:, None, None]), True, ACDC_ANATOMY).present(0.65)
    assert present[:, 0, 0].tolist() == [1, 1, 1] + [0] * 9
    assert present[:, 1, 0].tolist() == [1] * 5 + [0] * 4 + [1] * 3


def test_a_doubtful_slice_is_drawn_in_the_fuller_of_two_frames_and_in_a_lone_one():
    chances = np.tile(np.array([0.55, 1, 1, 1])[:, None], (2, 1, 3))
    extents = decide(Evidence(chances, chances * [[[500]], [[900]]]), False, ACDC_ANATOMY)
    assert extents.present(0.6)[:, 0].tolist() == [[0] * 3, [1] * 3]
    assert decide(Evidence(chances[:1], chances[:1] * 500), True, ACDC_ANATOMY).present(0.6).all()


def scan(name, first_slice, area, shift_mm=0):
    affine = np.diag([2.0, 2.0, 10.0, 1.0])
    affine[2, 3] = shift_mm
    log_odds = np.full((1, 4, 3), 5.0)
    log_odds[:, 0] = first_slice
    read = SimpleNamespace(name=name, frames=[0], grid=grid_of(make_header((32, 32, 4), "f4", affine)))
    return read, Evidence(expit(log_odds), np.full_like(log_odds, area))


@pytest.mark.parametrize("names", [("a_frame01", "a_frame09"), ("a_frame09", "a_frame01"), ("a_ED", "a_ES")])
@pytest.mark.parametrize(
    ("at_ed", "at_es", "shift_mm", "expected"),
    [
        (-1, 2, 0, [0.5, 0.5]),
        (-3, 1, 0, [-1, -1]),
        (1, -2, 0, [1, -2]),
        (-1, 2, 10, [-1, 2]),
        (-1, 2, 0.50001, [0.5, 0.5]),
    ],
)
def test_no_slice_is_likelier_in_systole_unless_the_files_lie_apart(names, at_ed, at_es, shift_mm, expected):
    es, ed = decide_together(
        *zip(scan(names[1], at_es, 50, shift_mm), scan(names[0], at_ed, 100), strict=True), ACDC_ANATOMY
    )
    assert [extents.chances[0, 0, 0] for extents in (ed, es)] == pytest.approx(expit(expected))
