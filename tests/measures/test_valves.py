"""Valve planes, on a heart whose volumes are known and on a real one."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation
from scripts.study.masks import StoredMask

from scripts.measures.subjects import measure_subject
from scripts.measures.view import find_view
from scripts.scans.formats.dicom import find_cines
from scripts.scans.formats.nifti import save_nifti
from scripts.scans.reading import read_grid, read_scan
from scripts.scans.walking import walk
from scripts.study.valves import cut, cut_mask, make_valve, with_valves

from ..helpers import DATA, needs_data, refused, save
from .bullets import RV_X, WALL, beat, bullet_ml, pose, radii, segmented, write_stack, write_view


class Heart:
    def __init__(self, folder, placed):
        self.placed = placed
        self.records = folder.records()
        self.stored = {record.name: StoredMask.read(folder.path, record) for record in self.records}
        self.view = find_view(self.records)

    def valve(self, structure, phase, points):
        moment = getattr(self.view, phase)
        points = points if isinstance(points, str) else apply_affine(self.placed, points)
        return make_valve(structure, points, moment, self.stored[moment.record.name], self.records)

    def cut(self, *valves, records=None):
        records = with_valves(records or self.records, valves, self.view)
        return [cut(record, self.stored[record.name].mask, self.stored[record.name].grid) for record in records]


def made(folder, seed, frames=2, **options):
    placed = pose(seed)
    write_stack(folder / "ann" / "sa.nii", placed, beat(frames), seed, **options)
    write_view(folder / "ann" / "la_4ch.nii", placed, beat(frames), 0)
    (folder / "ann" / "Info.cfg").write_text("HeartRate: 60")
    return Heart(segmented(folder / "ann", folder / "out")[0], placed)


@pytest.fixture(scope="module")
def cine(tmp_path_factory):
    return made(tmp_path_factory.mktemp("cine"), seed=7, frames=16)


def ring(z, x=0, slope=0.0):
    """Three points around (x, 0, z), in a plane that rises by `slope` along x."""
    return [(x + dx, dy, z + slope * dx) for dx, dy in ((16, 0), (-8, 14), (-8, -14))]


@pytest.mark.parametrize("seed", range(4))
def test_known_volumes_and_excursions_in_any_pose(tmp_path, seed):
    heart = made(tmp_path, seed)
    (lv_ed, rv_ed), (lv_es, rv_es) = radii(0), radii(1)
    valves = [
        heart.valve("LV", "ed", ring(81, slope=0.3)),
        heart.valve("lv", "es", [(-15, 0, 66), (15, 0, 72)]),
        heart.valve("RV", "ed", [(RV_X - 15, 0, 80), (RV_X + 15, 0, 86)]),
        heart.valve("RV", "es", [(RV_X - 15, 0, 66), (RV_X + 15, 0, 64)]),
    ]
    row = measure_subject(heart.cut(*valves)).row
    wall_ml = bullet_ml(lv_ed + WALL, 0, 81) - bullet_ml(lv_ed, WALL, 81)
    volumes = {
        "lv_edv_ml": bullet_ml(lv_ed, WALL, 81),
        "lv_esv_ml": bullet_ml(lv_es, WALL, 69),
        "rv_edv_ml": bullet_ml(rv_ed, 16, 83),
        "rv_esv_ml": bullet_ml(rv_es, 16, 65),
        "lv_mass_g": 1.05 * wall_ml,
    }
    assert {key: row[key] for key in volumes} == pytest.approx(volumes, rel=0.015)
    lengths = {"mapse_mm": 12, "tapse_mm": 22, "lv_las_percent": -100 * 12 / 81}  # TAPSE is the free wall's
    assert {key: row[key] for key in lengths} == pytest.approx(lengths, abs=0.05)


def test_the_curve_and_the_rates_follow_the_valve(cine):
    row, view, _ = measure_subject(cine.cut(cine.valve("LV", "ed", ring(84)), cine.valve("LV", "es", ring(68))))

    def truth(squeeze):
        return bullet_ml(radii(squeeze)[0], WALL, 84 - 16 * squeeze)

    assert [moment.volume("LV") for moment in view.curve] == pytest.approx(truth(beat(16)), rel=0.03)
    fastest = np.abs(np.diff(truth(beat(1000)))).max() * 1000
    assert (row["lv_per_ml_s"], row["lv_pfr_ml_s"]) == pytest.approx((fastest, fastest), rel=0.08)


def test_one_valve_cuts_its_own_phase_and_moves_neither(cine):
    before = measure_subject(cine.records).row
    row, view, _ = measure_subject(cine.cut(cine.valve("LV", "ed", ring(50))))
    assert row["lv_edv_ml"] < row["lv_esv_ml"] == before["lv_esv_ml"]
    assert (row["ed_frame"], row["es_frame"]) == (1, 9) and "mapse_mm" not in row
    assert view.curve[1].volume("LV") == pytest.approx(row["lv_edv_ml"], rel=0.06)  # no step next to ED
    assert "the LV's valve is not set at ES (frame 9), so ED and ES are not cut alike" in row["flags"]


def test_a_valve_replaces_the_automatic_shares_until_it_is_cleared(cine):
    [record] = cine.records
    halved = {name: [0.5] * record.slices for name in ("LV", "RV")}
    doubted = [replace(record, frames=[replace(frame, shares=halved) for frame in record.frames])]
    records = cine.cut(cine.valve("LV", "ed", ring(84)), records=doubted)
    row = measure_subject(records).row
    assert row["lv_edv_ml"] == pytest.approx(bullet_ml(radii(0)[0], WALL, 84), rel=0.015)
    assert row["rv_edv_ml"] == measure_subject(doubted).row["rv_edv_ml"]
    assert cine.cut(records=records) == doubted


def test_a_mask_for_export_is_cut_too(cine):
    [record] = cine.cut(cine.valve("LV", "ed", ring(80, slope=0.3)))
    stored = cine.stored[record.name]
    mask = cut_mask(record, stored.mask, stored.grid)
    assert (mask[0] == 3).sum() == pytest.approx(record.frames[0].counted("LV"), rel=0.01)
    assert np.array_equal(mask[8], stored.mask[8]) and np.array_equal(mask == 1, stored.mask == 1)


def test_a_valve_beyond_the_mask_adds_nothing_and_says_where_to_draw(tmp_path):
    heart = made(tmp_path, seed=1, top=72)
    row, _, flags = measure_subject(heart.cut(heart.valve("LV", "ed", ring(84)), heart.valve("LV", "es", ring(74))))
    assert row["lv_edv_ml"] == measure_subject(heart.records).row["lv_edv_ml"]
    [flag] = [flag for flag in flags if "short of its valve" in str(flag)]
    assert flag.values["mm"] == pytest.approx(12, abs=0.01) and [when.phase for when in flag.frames] == ["ED"]
    to_slice = np.linalg.inv(heart.stored["sa"].grid.stack_affine) @ heart.placed
    assert flag.slices == (round(apply_affine(to_slice, (0, 0, 76))[0]) + 1,)


def test_files_of_ed_and_es_cut_the_cine_beside_them(tmp_path):
    placed = pose(2)
    for name, squeezes in (("CINE", np.roll(beat(8), 2)), ("ED", [0]), ("ES", [1])):
        write_stack(tmp_path / "001" / f"001_SA_{name}.nii", placed, squeezes)
    heart = Heart(segmented(tmp_path / "001", tmp_path / "out")[0], placed)
    row, view, _ = measure_subject(heart.cut(heart.valve("LV", "ed", ring(84)), heart.valve("LV", "es", ring(68))))
    assert [view.curve[n].volume("LV") for n in (2, 6)] == pytest.approx([row["lv_edv_ml"], row["lv_esv_ml"]])
    assert [moment.number for moment in view.timeline] == [1, 2, "ED", 4, 5, 6, "ES", 8]


def test_acdcs_header_takes_points_in_its_affine_and_measures_true_millimetres(tmp_path):
    path = write_stack(tmp_path / "scans" / "a.nii", np.eye(4), beat(2))
    scan = read_scan(path)
    voxels, grid = scan.grid.to_file(scan.voxels), scan.grid
    to_file = np.linalg.inv(grid.header.get_best_affine())
    grid.header.set_sform(np.diag([-1, -1, 1, 1]))
    save_nifti(path, voxels, grid)
    heart = Heart(segmented(path, tmp_path / "out")[0], np.diag([-1, -1, 1, 1]) @ to_file)
    row = measure_subject(heart.cut(heart.valve("LV", "ed", ring(84)), heart.valve("LV", "es", ring(68)))).row
    assert (row["lv_edv_ml"], row["mapse_mm"]) == pytest.approx((bullet_ml(radii(0)[0], WALL, 84), 16), rel=0.015)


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
        (ring(14), "at the apex"),
    ],
)
def test_points_that_give_no_valve(cine, points, words):
    with refused(words):
        cine.valve("LV", "ed", points)


def test_points_in_lps_are_told(cine):
    lps = apply_affine(cine.placed, ring(80)) * (-1, -1, 1)
    with refused("negate x and y"):
        cine.valve("LV", "ed", ";".join(",".join(map(str, point)) for point in lps))


@pytest.mark.parametrize(("degrees", "aside_mm", "cause"), [(33, 0, "tilted 66 degrees"), (0, 22, "beside the LV")])
def test_points_in_lps_are_told_near_the_origin_too(tmp_path, degrees, aside_mm, cause):
    turn = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    placed = from_matvec(turn, (0, aside_mm, 0) - turn @ (0, 0, 80))
    write_stack(tmp_path / "ann" / "sa.nii", placed, beat(2))
    heart = Heart(segmented(tmp_path / "ann", tmp_path / "out")[0], np.diag([-1, -1, 1, 1]) @ placed)
    with refused(cause, "negate x and y"):
        heart.valve("LV", "ed", ring(80))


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
    write_stack(tmp_path / "ann" / "sa.nii", placed, beat(2))
    for view in stack.views:
        opened = view.open()
        save(tmp_path / "ann" / f"la_{view.numbers[0]}.nii", opened.read()[..., :2], opened.header.get_best_affine())
    heart = Heart(segmented(tmp_path / "ann", tmp_path / "out")[0], np.eye(4))
    valves = [
        heart.valve(structure, phase, points(frame, kind))
        for structure, kind in (("LV", "mitral"), ("RV", "tricuspid"))
        for phase, frame in (("ed", 1), ("es", 11))
    ]
    row = measure_subject(heart.cut(*valves)).row
    ed_mm, es_mm = (np.linalg.norm(points(frame, "mitral").mean(axis=0) - apex) for frame in (1, 11))
    assert (row["mapse_mm"], row["lv_las_percent"]) == pytest.approx((ed_mm - es_mm, 100 * (es_mm / ed_mm - 1)), abs=1)
    ed_hinge, es_hinge = (max(points(frame, "tricuspid"), key=lambda point: point[0]) for frame in (1, 11))
    assert row["tapse_mm"] == pytest.approx((ed_hinge - es_hinge) @ z, abs=0.05)
