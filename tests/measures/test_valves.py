"""Valves as edits of the mask, on a heart whose volumes are known and with a real one's hinges."""

import copy
import csv
from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from scripts.core.anatomy import LV, RV
from scripts.core.flags import Kind
from scripts.measures.subjects import measure_subject
from scripts.scans.formats.dicom import find_cines
from scripts.scans.formats.nifti import save_nifti
from scripts.scans.reading import read_grid, read_scan
from scripts.scans.walking import walk
from scripts.study import Study
from scripts.study.editing import Editor
from scripts.study.opening import Opened

from ..fixed import predicted, segment_fixed
from ..helpers import DATA, needs_data, refused, save
from .bullets import RV_X, STACK, WALL, beat, bullet_ml, pose, radii, write_stack, write_view


class Heart:
    """A subject whose edits are never saved. Points are in the heart's own mm, which `placed` takes to the scan's.

    The network leaves out what lies above `tops`, one for each frame, and `guesses` it or not.
    """

    def __init__(self, scans, placed, tops=None, guesses=False):
        def predict(scan):
            whole = (scan.voxels // 100).clip(0, 3).astype(np.uint8)
            if tops is None:
                return predicted(scan, whole)
            to_heart = np.linalg.inv(placed) @ scan.grid.stack_affine
            levels = [apply_affine(to_heart, (index, 0, 0))[2] for index in range(whole.shape[1])]
            mask = whole * scan.grid.numbered(np.greater.outer(tops, levels)[..., None, None])
            return predicted(scan, mask, whole - mask if guesses else None)

        study = Study(segment_fixed(scans, scans.parent / "out", predict=predict))
        [results] = study.by_subject().values()
        self.placed, self.editor = placed, Editor(Opened(study, results))

    def anew(self):
        heart = copy.copy(self)
        heart.editor = Editor(copy.copy(self.editor.opened))
        return heart

    @property
    def mask(self):
        return self.editor.masks["sa"].mask.copy()

    def slice_at(self, z):
        to_slice = np.linalg.inv(self.editor.masks["sa"].automatic.grid.stack_affine) @ self.placed
        return round(apply_affine(to_slice, (0, 0, z))[0])

    def measured(self):
        return measure_subject(list(self.editor.records.values()), self.editor.decisions.phases)

    def flags(self, kind):
        return [flag for flag in self.measured().flags if flag.kind is kind]

    def set(self, structure, **phases):
        for phase, points in phases.items():
            given = points if points is None or isinstance(points, str) else apply_affine(self.placed, points)
            self.editor.set_valve(structure, self.editor.moment(phase), given)
        return self.measured()


def made(folder, seed, frames=2, views=(0,), **options):
    placed = pose(seed)
    write_stack(folder / "ann" / "sa.nii", placed, beat(frames), seed)
    for degrees in views:
        write_view(folder / "ann" / f"la_{degrees}.nii", placed, beat(frames), degrees)
    (folder / "ann" / "Info.cfg").write_text("HeartRate: 60")
    return Heart(folder / "ann", placed, **options)


@pytest.fixture(scope="module")
def unedited_cine(tmp_path_factory):
    return made(tmp_path_factory.mktemp("cine"), seed=7, frames=16)


@pytest.fixture(scope="module")
def unedited_pair(tmp_path_factory):
    return made(tmp_path_factory.mktemp("pair"), seed=5, views=(0, 90))


@pytest.fixture
def cine(unedited_cine):
    return unedited_cine.anew()


@pytest.fixture
def pair(unedited_pair):
    """ED and ES alone, with a four-chamber view along x and a two-chamber view along y."""
    return unedited_pair.anew()


def ring(z, x=0, slope=0.0):
    """Three points around (x, 0, z), in a plane that rises by `slope` along x."""
    return [(x + dx, dy, z + slope * dx) for dx, dy in ((16, 0), (-8, 14), (-8, -14))]


def four_chamber(z, x=0):
    return [(x - 15, 0, z), (x + 15, 0, z)]


def two_chamber(z):
    return [(0, -15, z), (0, 15, z)]


def lv_ml(squeeze):
    """With its valve at 84 at ED, and at 68 at ES."""
    return bullet_ml(radii(squeeze)[0], WALL, 84 - 16 * squeeze)


@pytest.mark.parametrize("seed", range(4))
def test_known_volumes_and_excursions_in_any_pose(tmp_path, seed):
    heart = made(tmp_path, seed)
    (lv_ed, rv_ed), (lv_es, rv_es) = radii(0), radii(1)
    heart.set("lv", ED=ring(81, slope=0.3), ES=[(-15, 0, 66), (15, 0, 72)])
    hinges = {"ED": [(RV_X - 15, 0, 80), (RV_X + 15, 0, 86)], "ES": [(RV_X - 15, 0, 66), (RV_X + 15, 0, 64)]}
    row = heart.set("RV", **hinges).row
    wall_ml = bullet_ml(lv_ed + WALL, 0, 81) - bullet_ml(lv_ed, WALL, 81)
    volumes = {
        "lv_edv_ml": bullet_ml(lv_ed, WALL, 81),
        "lv_esv_ml": bullet_ml(lv_es, WALL, 69),
        "rv_edv_ml": bullet_ml(rv_ed, 16, 83),
        "rv_esv_ml": bullet_ml(rv_es, 16, 65),
        "lv_mass_g": 1.05 * wall_ml,
    }
    assert {key: row[key] for key in volumes} == pytest.approx(volumes, rel=0.015)
    counted = [
        np.count_nonzero(frame == value) * abs(np.linalg.det(STACK)) for value in (LV, RV) for frame in heart.mask
    ]
    assert [1000 * row[key] for key in list(volumes)[:4]] == pytest.approx(counted, rel=1e-5)
    lengths = {"mapse_mm": 12, "tapse_mm": 22, "lv_las_percent": -100 * 12 / 81}  # TAPSE is the free wall's
    assert {key: row[key] for key in lengths} == pytest.approx(lengths, abs=0.05)


def test_a_crossed_slice_keeps_the_side_where_the_plane_is_highest_and_nothing_else_changes(pair):
    before, walls = pair.mask, [moment.frame.wall for moment in pair.measured().view.curve]
    view = pair.set("LV", ED=ring(84, slope=0.1)).view
    after, crossed, to_heart = pair.mask, pair.slice_at(84), np.linalg.inv(pair.placed)
    pixels = np.argwhere(before[0, crossed] == LV)
    x = apply_affine(to_heart @ pair.editor.masks["sa"].automatic.grid.stack_affine, np.insert(pixels, 0, 0, 1))[:, 0]
    kept = after[0, crossed][*pixels.T] == LV
    assert kept.mean() == pytest.approx(0.5, abs=0.01) and x[kept].min() > x[~kept].max() - 1e-3
    assert np.argwhere((before != after).any(axis=(2, 3))).tolist() == sorted([[0, crossed], [0, pair.slice_at(92)]])
    assert np.array_equal(after == RV, before == RV) and [moment.frame.wall for moment in view.curve] == walls
    pair.set("LV", ED=None)
    np.testing.assert_array_equal(pair.mask, before)


def test_the_curve_and_the_rates_follow_the_valve(cine):
    row, view, _ = cine.set("LV", ED=ring(84), ES=ring(68))
    assert [moment.volume("LV") for moment in view.curve] == pytest.approx(lv_ml(beat(16)), rel=0.03)
    fastest = np.abs(np.diff(lv_ml(beat(1000)))).max() * 1000
    assert (row["lv_per_ml_s"], row["lv_pfr_ml_s"]) == pytest.approx((fastest, fastest), rel=0.08)


@pytest.mark.parametrize("ed_is_guessed", [False, True])
def test_the_slices_that_a_frame_lacks_come_from_the_nearest_that_has_them(tmp_path, ed_is_guessed):
    tops = [64 if ed_is_guessed else 88] + [64] * 11
    heart = made(tmp_path, seed=3, frames=12, tops=tops, guesses=ed_is_guessed)
    view = heart.set("LV", ED=ring(84), ES=ring(68)).view
    assert [moment.volume("LV") for moment in view.curve] == pytest.approx(lv_ml(beat(12)), rel=0.03)
    wall_ml = bullet_ml(radii(1)[0] + WALL, 0, 68) - lv_ml(1)
    assert view.es.volume("MYO") == pytest.approx(wall_ml, rel=0.03) and not heart.flags(Kind.SHORT_OF_VALVE)


def test_a_valve_beyond_every_contour_says_where_to_draw_and_then_to_cut(tmp_path):
    heart = made(tmp_path, seed=1, tops=[72, 72])
    before = heart.measured().row
    assert heart.set("LV", ED=ring(76), ES=ring(74)).row["lv_edv_ml"] == before["lv_edv_ml"]
    [flag], lacking = heart.flags(Kind.SHORT_OF_VALVE), heart.slice_at(76)
    assert flag.values["mm"] == pytest.approx(4, abs=0.01) and [when.phase for when in flag.frames] == ["ED"]
    assert flag.slices == (lacking + 1,)
    heart.editor.paint(
        "LV", lacking, heart.editor.moment("ED"), np.flatnonzero(heart.mask[0, heart.slice_at(68)] == LV).tolist()
    )
    [flag] = heart.flags(Kind.BEYOND_VALVE)
    assert flag.values["ml"] == pytest.approx(np.pi * 26**2 * 4 / 1000, rel=0.02)
    drawn = heart.mask[0]
    heart.set("LV", ES=ring(70))
    np.testing.assert_array_equal(heart.mask[0], drawn)
    assert heart.set("LV", ED=ring(76)).row["lv_edv_ml"] == pytest.approx(bullet_ml(26, WALL, 76), rel=0.015)
    assert not heart.flags(Kind.BEYOND_VALVE) + heart.flags(Kind.SHORT_OF_VALVE)


def test_a_stroke_on_a_slice_that_a_valve_added_does_not_have_it_cut_twice(tmp_path):
    heart = made(tmp_path, seed=2, tops=[80, 64], guesses=True)
    ml, added = heart.set("LV", ED=ring(84)).row["lv_edv_ml"], heart.slice_at(84)
    before = heart.mask
    heart.editor.paint(None, added, heart.editor.moment("ED"), np.flatnonzero(before[0, added] == LV)[:1].tolist())
    assert np.count_nonzero(heart.mask != before) == 1
    assert heart.set("LV", ED=ring(84.001)).row["lv_edv_ml"] == pytest.approx(ml, abs=0.05)
    assert not heart.flags(Kind.BEYOND_VALVE) + heart.flags(Kind.HOLLOW)


def test_one_valve_cuts_its_own_phase_and_moves_neither(cine):
    before = cine.measured().row
    row, view, _ = cine.set("LV", ED=ring(60))
    assert row["lv_edv_ml"] == pytest.approx(bullet_ml(26, WALL, 60), rel=0.015)
    assert row["lv_esv_ml"] == before["lv_esv_ml"]
    assert (row["ed_frame"], row["es_frame"]) == (1, 9) and "mapse_mm" not in row
    assert view.curve[1].volume("LV") == pytest.approx(row["lv_edv_ml"], rel=0.06)  # no step next to ED
    assert "the LV's valve is not set at ES (frame 9), so ED and ES are not cut alike" in row["flags"]
    assert "the LV's valve at ED (frame 1) cuts off 48% of it, so check its points" in row["flags"]


def test_a_frame_that_is_no_longer_ed_loses_its_valve(cine):
    before = cine.mask
    cine.set("LV", ED=ring(84), ES=ring(68))
    cut = cine.mask
    cine.editor.set_phases(ED=cine.editor.moment(2))
    assert [flag.frames[0].phase for flag in cine.flags(Kind.ONE_VALVE)] == ["ED"]
    np.testing.assert_array_equal(cine.mask[[1, 8]], [before[1], cut[8]])
    with refused("frame 1 is neither"):
        cine.editor.set_valve("LV", cine.editor.moment(1), apply_affine(cine.placed, ring(84)))
    cine.set("LV", ES=None)
    np.testing.assert_array_equal(cine.mask, before)
    cine.editor.undo()
    cine.editor.undo()
    np.testing.assert_array_equal(cine.mask, cut)


def test_a_valve_settles_the_doubt_of_its_base_and_of_nothing_else(pair):
    opened, base, apex = pair.editor.opened, pair.slice_at(92) + 1, pair.slice_at(20) + 1
    places = [("LV", base), ("MYO", base), ("LV", apex), ("RV", base)]
    ends = [{"structure": name, "slice": number, "chance": 0.4, "voxels": -99} for name, number in places]
    frames = [replace(frame, unsure_ends=ends) for frame in opened.results["sa"].record.frames]
    opened.results = {"sa": opened.results["sa"].with_record(frames=frames)}
    view = pair.set("LV", ED=ring(97)).view
    assert (view.ed.frame.unsure_ends, view.es.frame.unsure_ends) == (ends[2:], ends)


def test_hinges_of_two_views_give_one_plane_and_are_compared_view_by_view(pair):
    row = pair.set("LV", ED=four_chamber(86) + two_chamber(82), ES=four_chamber(70)).row
    assert (row["lv_edv_ml"], row["mapse_mm"]) == pytest.approx((lv_ml(0), 16), rel=0.015)
    row = pair.set("LV", ES=two_chamber(72) + four_chamber(70)).row
    assert row["mapse_mm"] == pytest.approx(13, abs=0.01)
    assert "MAPSE is the mean of 16.0 mm in 4ch, 10.0 mm in 2ch" in row["notes"]
    row = pair.set("LV", ED=four_chamber(86), ES=two_chamber(72)).row
    assert "mapse_mm" not in row and pair.flags(Kind.VALVE_VIEWS_DIFFER)


@pytest.mark.parametrize(("ed", "flagged"), [(76, True), (80, True), (85, False)])
def test_a_valve_that_does_not_descend_is_flagged(pair, ed, flagged):
    pair.set("LV", ED=four_chamber(ed), ES=four_chamber(80))
    assert bool(pair.flags(Kind.VALVE_STAYS)) == flagged


def test_files_of_ed_and_es_cut_the_cine_beside_them(tmp_path):
    placed = pose(2)
    for name, squeezes in (("CINE", np.roll(beat(8), 2)), ("ED", [0]), ("ES", [1])):
        write_stack(tmp_path / "001" / f"001_SA_{name}.nii", placed, squeezes)
    row, view, _ = Heart(tmp_path / "001", placed).set("LV", ED=ring(84), ES=ring(68))
    assert [view.curve[n].volume("LV") for n in (2, 6)] == pytest.approx([row["lv_edv_ml"], row["lv_esv_ml"]])
    assert [moment.number for moment in view.timeline] == [1, 2, "ED", 4, 5, 6, "ES", 8]


def test_acdcs_header_takes_points_in_its_affine_and_measures_true_millimetres(tmp_path):
    path = write_stack(tmp_path / "scans" / "a.nii.gz", np.eye(4), beat(2))
    scan = read_scan(path)
    voxels, grid = scan.grid.to_file(scan.voxels), scan.grid
    to_file = np.linalg.inv(grid.header.get_best_affine())
    grid.header.set_sform(np.diag([-1, -1, 1, 1]))
    save_nifti(path, voxels, grid)
    row = Heart(path.parent, np.diag([-1, -1, 1, 1]) @ to_file).set("LV", ED=ring(84), ES=ring(68)).row
    assert (row["lv_edv_ml"], row["mapse_mm"]) == pytest.approx((lv_ml(0), 16), rel=0.015)


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ("1,2;3,4", "three numbers"),
        ("1,2,nan;3,4,5", "three numbers"),
        ("1,2,3;4,5", "three numbers"),
        ("1,2,3", "not 1"),
        ("1e300,0,0;0,1e300,0;0,0,0", "too far from the heart"),
        ([(0, 0, 80), (1, 0, 80)], "no plane"),
        ([(-20, 0, 80), (0, 1, 80), (20, 0, 80)], "on one line"),
        ([(0, -15, 80), (0, 15, 80)], "15 mm off the nearest (4ch)"),
        ([(-15, 0, 80), (15, 0, 80), (0, 0, 60)], "tilted 90 degrees"),
        ([*ring(80), *ring(56), (-30, -30, 68), (30, 30, 68)], "apart across their best plane"),
        (ring(200), "too far from the heart"),
        (ring(14), "leaves only 2% of it"),
        (ring(50), "runs through the LV, and leaves only 39%"),
        ([(RV_X - 15, 0, 80), (RV_X + 15, 0, 80)], "lie over the RV"),
        ([(-20, 0, 80), (RV_X + 4, 0, 80)], "point 2 lies 3"),
    ],
)
def test_points_that_give_no_valve(cine, points, words):
    with refused(words):
        cine.set("LV", ED=points)


@pytest.mark.parametrize(
    ("points", "words"), [(two_chamber(80), "two-chamber"), (four_chamber(80, x=8), "over the LV")]
)
def test_the_mitral_hinges_are_not_the_rvs(pair, points, words):
    with refused(words):
        pair.set("RV", ED=points)


def test_points_in_lps_are_told(cine):
    lps = apply_affine(cine.placed, ring(80)) * (-1, -1, 1)
    with refused("negate x and y"):
        cine.set("LV", ED=";".join(",".join(map(str, point)) for point in lps))


@pytest.mark.parametrize(("degrees", "aside_mm", "cause"), [(33, 0, "tilted 66 degrees"), (0, 22, "beside the LV")])
def test_points_in_lps_are_told_near_the_origin_too(tmp_path, degrees, aside_mm, cause):
    turn = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    placed = from_matvec(turn, (0, aside_mm, 0) - turn @ (0, 0, 80))
    write_stack(tmp_path / "ann" / "sa.nii", placed, beat(2))
    with refused(cause, "negate x and y"):
        Heart(tmp_path / "ann", np.diag([-1, -1, 1, 1]) @ placed).set("LV", ED=ring(80))


@needs_data
def test_the_siemens_study_by_its_valve_points(tmp_path):
    """The points are biv-me's. The views are the study's, beside a made-up heart in the real one's place."""
    with open(DATA / "siemens" / "valve-points.csv", newline="") as file:
        listed = list(csv.DictReader(file))

    def points(frame, kind, series="14001"):
        own = [x for x in listed if (x["frame"], x["point"], x["series"]) == (str(frame), kind, series)]
        return np.array([(-float(x["x_mm"]), -float(x["y_mm"]), float(x["z_mm"])) for x in own])

    study = DATA / "siemens" / "study"
    [(_, stack)], _ = find_cines(walk(study), study)
    assert len(stack.views) == 5 and not stack.left_out
    [apex], z = points(1, "apex"), read_grid(study, stack).normal
    y = np.cross(z, points(1, "tricuspid").mean(axis=0) - apex)
    y /= np.linalg.norm(y)
    base = points(1, "mitral").mean(axis=0)
    axis = z * (z @ (base - apex))
    placed = from_matvec(np.column_stack([np.cross(y, z), y, axis / 90]), base - axis)
    write_stack(tmp_path / "ann" / "sa.nii", placed, beat(2), top=72)
    for view in stack.views:
        opened = view.open()
        save(tmp_path / "ann" / f"la_{view.numbers[0]}.nii", opened.read()[..., :2], opened.header.get_best_affine())
    heart = Heart(tmp_path / "ann", np.eye(4))
    for structure, kind in (("LV", "mitral"), ("RV", "tricuspid")):
        row = heart.set(structure, ED=points(1, kind), ES=points(11, kind)).row
    ed_mm, es_mm = (np.linalg.norm(points(frame, "mitral").mean(axis=0) - apex) for frame in (1, 11))
    assert (row["mapse_mm"], row["lv_las_percent"]) == pytest.approx((ed_mm - es_mm, 100 * (es_mm / ed_mm - 1)), abs=1)
    ed_hinge, es_hinge = (max(points(frame, "tricuspid"), key=lambda point: point[0]) for frame in (1, 11))
    assert row["tapse_mm"] == pytest.approx((ed_hinge - es_hinge) @ z, abs=0.05)
