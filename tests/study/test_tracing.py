"""Contours and strokes in one slice."""

import numpy as np
import pytest

from scripts.core.anatomy import HEART, LV, MYO, RV, Anatomy, Structures
from scripts.study import tracing

from ..helpers import refused

ROWS, COLUMNS = np.indices((40, 48)) + 0.5
RADIUS = np.hypot(ROWS - 20, COLUMNS - 30)


def heart(cavity=8, outer=12):
    """One slice, with an RV of 120 pixels."""
    pixels = np.select([cavity > RADIUS, outer > RADIUS], [LV, MYO]).astype(np.uint8)
    pixels[10:30, 2:8] = RV
    return pixels


def circle(radius, x=30, y=20):
    turn = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    return np.column_stack([x + radius * np.cos(turn), y + radius * np.sin(turn)]).tolist()


def traced(pixels, value, points, anatomy=None):
    tracing.trace(pixels, tracing.inside(points, pixels.shape), anatomy or Anatomy.usual(HEART), value)
    return pixels


@pytest.mark.parametrize("seed", range(5))
def test_a_contour_encloses_the_pixels_that_matplotlib_finds(seed):
    from matplotlib.path import Path

    random = np.random.default_rng(seed)
    turn, reach = np.linspace(0, 2 * np.pi, 12, endpoint=False), random.uniform(15, 28, 12)
    points = np.column_stack([24 + reach * np.cos(turn), 20 + reach * np.sin(turn)])  # partly outside the image
    expected = Path(points).contains_points(np.column_stack([COLUMNS.ravel(), ROWS.ravel()])).reshape(ROWS.shape)
    for drawn in (points, points[::-1], np.vstack([points, points])):
        np.testing.assert_array_equal(tracing.inside(drawn, ROWS.shape), expected)


@pytest.mark.parametrize("points", [[], [[1, 1], [5, 5]], [[1, 1], [5, 5], [np.nan, 2]], "1,2", [[1, 1]] * 3, None])
def test_what_is_no_contour_is_refused(points):
    with refused("contour"):
        tracing.inside(points, ROWS.shape)


@pytest.mark.parametrize(
    ("value", "radius", "expected"), [(LV, 5, (5, 12)), (LV, 10, (10, 12)), (MYO, 10, (8, 10)), (MYO, 14, (8, 14))]
)
def test_a_contour_moves_one_border_of_the_wall(value, radius, expected):
    np.testing.assert_array_equal(traced(heart(), value, circle(radius)), heart(*expected))


def test_both_contours_give_a_wall_in_either_order_and_the_cavity_is_never_cut():
    for order in ([(LV, 8), (MYO, 12)], [(MYO, 12), (LV, 8)]):
        pixels = heart(0, 0)
        for value, radius in order:
            traced(pixels, value, circle(radius))
        np.testing.assert_array_equal(pixels, heart())
    np.testing.assert_array_equal(traced(heart(), MYO, circle(5)), heart(8, 0))
    np.testing.assert_array_equal(traced(heart(8, 0), LV, circle(5)), heart(5, 0))


@pytest.mark.parametrize("reach", [12.9, 10])
def test_an_rv_meets_the_septum_whether_it_is_traced_short_of_it_or_into_it(reach):
    turn = np.radians([130, *range(140, 221, 5), 230])
    radii = np.array([11, *[reach] * 17, 11])
    septum = np.column_stack([30 + radii * np.cos(turn), 20 + radii * np.sin(turn)]).tolist()
    pixels = traced(heart() * (heart() != RV), RV, [*septum, [10, 10], [10, 30]])
    np.testing.assert_array_equal(pixels * (pixels != RV), heart() * (heart() != RV))
    assert pixels[15:25, 10:30].all() and not pixels[:, :10].any()


def test_an_own_structure_spares_what_it_encloses_and_takes_back_what_that_leaves():
    anatomy, pixels = Anatomy.usual(Structures(["liver", "lesion"])), 2 * (RADIUS < 5).astype(np.uint8)
    traced(traced(pixels, 1, circle(12), anatomy), 2, circle(3), anatomy)
    np.testing.assert_array_equal(pixels, np.select([RADIUS < 3, RADIUS < 12], [2, 1]))


@pytest.mark.parametrize("value", [RV, MYO])
def test_a_closed_stroke_fills_a_ventricle_but_not_a_wall(value):
    pixels, ring = np.zeros(ROWS.shape, np.uint8), (RADIUS > 8) & (RADIUS < 11)
    tracing.paint(pixels, np.flatnonzero(ring), Anatomy.usual(HEART), value)
    np.testing.assert_array_equal(pixels > 0, RADIUS < 11 if value == RV else ring)


@pytest.mark.parametrize(("gap", "filled"), [(6, 1), (16, 0)])
def test_a_stroke_that_nearly_closes_fills_a_ventricle(gap, filled):
    pixels = np.zeros(ROWS.shape, np.uint8)
    arc = (RADIUS > 10) & (RADIUS < 13) & ((abs(ROWS - 20) > gap / 2) | (COLUMNS < 30))
    tracing.paint(pixels, np.flatnonzero(arc), Anatomy.usual(HEART), RV)
    assert (pixels[RADIUS < 10] == RV).mean() == pytest.approx(filled, abs=0.03)
    assert not pixels[RADIUS > 13].any()


def test_a_stroke_along_the_free_wall_fills_the_rv_up_to_the_septum():
    pixels, off_centre = heart() * (RADIUS < 12), np.hypot(ROWS - 20, COLUMNS - 18)
    wanted = np.where((off_centre < 15) & (pixels == 0), RV, pixels)
    tracing.paint(pixels, np.flatnonzero((wanted == RV) & (off_centre > 13)), Anatomy.usual(HEART), RV)
    np.testing.assert_array_equal(pixels, wanted)


def test_a_stroke_into_the_wall_leaves_no_island_of_it_in_the_cavity():
    pixels, wanted = heart(), (RADIUS < 8) | ((RADIUS < 11) & (COLUMNS > 34))
    stroke = wanted & ~((abs(ROWS - 20) < 1) & (abs(COLUMNS - 39) < 1))
    pixels[20, 30] = MYO  # a papillary muscle, which stays
    tracing.paint(pixels, np.flatnonzero(stroke & (RADIUS > 7)), Anatomy.usual(HEART), LV)
    assert np.argwhere((pixels == LV) != wanted).tolist() == [[20, 30]]


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def test_a_contour_replaces_the_parts_of_the_rv_that_it_overlaps_and_no_other():
    pixels, expected = traced(heart(), RV, box(10, 1, 20, 6)), heart()
    expected[1:6, 10:20] = RV
    np.testing.assert_array_equal(pixels, expected)
    expected[:, :10] = 0
    expected[12:18, 4:9] = RV
    np.testing.assert_array_equal(traced(pixels, RV, box(4, 12, 9, 18)), expected)


def test_a_second_scar_leaves_the_first():
    anatomy, pixels = Anatomy.usual(Structures([*HEART, "SCAR"])), heart()
    traced(traced(pixels, 4, box(0, 0, 48, 12), anatomy), 4, box(0, 28, 48, 40), anatomy)
    np.testing.assert_array_equal(pixels == 4, (heart() == MYO) & (abs(ROWS - 20) > 8))


def test_the_rv_follows_an_epicardium_that_is_traced_inwards():
    pixels = heart(6, 13)
    pixels[(np.hypot(ROWS - 20, COLUMNS - 17) < 12) & (pixels == 0)] = RV
    before = pixels.copy()
    traced(pixels, MYO, circle(9))
    np.testing.assert_array_equal(pixels * (pixels != RV), heart(6, 9) * (heart() != RV))
    assert pixels[14:26, 8:30].all() and (pixels[before == RV] == RV).all()
    assert not pixels[(COLUMNS > 27) & (RADIUS > 9)].any()  # the free wall gives nothing to the RV
