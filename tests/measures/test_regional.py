import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from scripts.measures.cardiac.regional import measure_regions
from scripts.measures.cardiac.segments import measure_segments, slices_of
from scripts.measures.frames import Frame, measure_frame
from scripts.measures.record import Record
from scripts.measures.view import find_view
from scripts.scans.info import read_info
from scripts.scans.reading import read_scan
from scripts.upgrade.walls import migrated_wall

from ..helpers import ACDC, ACDC_ANATOMY, needs_data, save, table
from ..helpers import rows as read_rows
from .hearts import SEGMENT_ANGLES, heart, measure, oblique


def regions(*masks, spacing=(10, 1.5, 1.5), superior=None, **facts):
    frames = [measure_frame(mask, spacing, ACDC_ANATOMY) for mask in masks]
    sizes = {"voxel_ml": np.prod(spacing) / 1000, "slices": len(masks[0])}
    record = Record(anatomy=ACDC_ANATOMY, frames=frames, facts=facts, superior=superior, **sizes)
    return measure_regions(find_view([record]))


@pytest.mark.parametrize("seed", range(12))
def test_a_rings_thickness_and_strain_at_any_pixel_size(seed):
    rng = np.random.default_rng(seed)
    pixel_mm, turn = rng.uniform(0.8, 1.9, 2), rng.uniform(0, 360)
    (ed, thin), (es, thick) = sizes = (rng.uniform(22, 32), rng.uniform(5, 12)), (rng.uniform(12, 18), 15)
    found = regions(*(heart(*size, pixel_mm, turn, taper=0.3) for size in sizes), spacing=(10, *pixel_mm))
    assert [row.thickness_ed_mm for row in found.segments] == pytest.approx([thin] * 16, abs=0.5)
    assert [row.thickness_es_mm for row in found.segments] == pytest.approx([thick] * 16, abs=0.5)
    assert found.values["lv_wall_max_mm"] == pytest.approx(thin, abs=0.5)
    lost = 0.3 * 4  # the taper, at the middle slice
    shorter = (es - lost + thick / 2) / (ed - lost + thin / 2)
    assert found.values["lv_gcs_percent"] == pytest.approx(100 * (shorter - 1), abs=0.7)
    assert found.values["lv_grs_percent"] + 100 == pytest.approx(100 * thick / thin, rel=0.03)


@pytest.mark.parametrize("segment", range(1, 17))
def test_a_thick_segment_keeps_its_number_however_the_heart_lies(segment):
    rng = np.random.default_rng(segment)
    mask = heart(26, 7, turn=rng.uniform(0, 360), bulge=segment, twist=20)
    mask = np.flip(mask, [axis for axis in range(3) if rng.random() < 0.5])
    found = regions(mask)
    assert max(found.segments, key=lambda row: row.thickness_ed_mm).segment == segment
    assert "by the RV's shape" in found.notes[0]


def uneven_heart(radius_mm, factor):
    """Every slice has a wall of its own, and all thicken alike, so a pair of different slices shows."""
    return np.stack([heart(radius_mm, factor * (11 - 0.6 * n), bulge=2)[n] for n in range(9)])


def opened(mask, slices, degrees):
    rows, columns = np.indices(mask.shape[1:]) - 53
    gap = np.abs(np.angle((columns + 1j * rows) * np.exp(-1j * np.radians(degrees)), deg=True)) < 35
    mask = mask.copy()
    mask[slices] = np.where(gap & (mask[slices] == 2), 0, mask[slices])
    return mask


@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.parametrize("change", ["opens", "leaves"])
@pytest.mark.parametrize("way", [1, -1])
def test_a_basal_ring_that_opens_or_leaves_in_one_frame_shifts_nothing(phase, change, way):
    masks = [uneven_heart(28, 1), uneven_heart(21, 1.5)]
    whole = regions(*(mask[::way] for mask in masks))
    if change == "opens":
        masks[phase] = opened(masks[phase], slice(0, 1), 120)
    else:
        masks[phase][0] = 0
    found = regions(*(mask[::way] for mask in masks))
    for row, expected in zip(found.segments, whole.segments, strict=True):
        assert row.thickening_percent == pytest.approx(expected.thickening_percent, abs=2.5)
        if row.segment > 6:
            assert row[1:3] == pytest.approx(expected[1:3], abs=0.05)
    assert found.values["lv_grs_percent"] == pytest.approx(whole.values["lv_grs_percent"], abs=1)


def test_a_segment_that_cannot_be_measured_is_empty_with_the_reason():
    found = regions(heart(28, 8, twist=20), opened(heart(21, 12, twist=20), slice(0, 3), 150))
    assert {row.segment for row in found.segments if row.reason} <= {5, 6, 1}  # the opening and its two sides
    assert found.segments[5] == (6, pytest.approx(8, abs=0.3), None, None, "too little of the wall is seen at ES")
    for row in regions(heart(28, 2.7), heart(21, 6)).segments:
        assert (row.thickness_ed_mm, row.thickening_percent) == (pytest.approx(2.7, abs=0.5), None)
        assert "too few pixels" in row.reason


def test_each_slice_weighs_alike():
    ed, es = heart(28, 8, taper=0), heart(21, 12, taper=0)
    es[0] = heart(21, 20, taper=0)[0]
    assert regions(ed, es).values["lv_grs_percent"] == pytest.approx((150 + 50 * 8) / 9, abs=1.5)


def test_a_wall_of_format_3_keeps_its_segments():
    segments = [8.0, 9, 10, 9, 8, 10, 7, 8, 9, 7, 8, 9, 6, 7, 6, 5]
    wall = {"length_mm": [None, 120, 150, 180], "thickness_mm": [None, 6, 8, 9], "thickest_mm": 11.0}
    wall |= {"segments_mm": segments, "septum": 2.0, "twist": 0.3}
    found, _ = measure_segments(slices_of(Frame({}, wall=migrated_wall(wall))), None, None, -1)
    assert [row.thickness_ed_mm for row in found] == pytest.approx(segments, abs=0.25)


def test_an_rv_that_says_nothing_is_noted():
    assert "anterior cannot be told from inferior" in regions(heart(26, 7)).notes[0]
    no_rv = heart(26, 7)
    found = regions(no_rv * (no_rv != 1))
    assert (found.segments, round(found.values["lv_wall_max_mm"])) == ([], 7)
    assert "no AHA segments" in found.notes[0]


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_tilted_header_tells_anterior_from_inferior(tmp_path, mirrored):
    assert SEGMENT_ANGLES[7] == 90  # towards the head, with the septum at 0
    mask, affine = heart(26, 7, bulge=7).T, oblique()
    if mirrored:
        mask, affine = mask[:, ::-1], affine @ [[1, 0, 0, 0], [0, -1, 0, mask.shape[1] - 1], [0, 0, 1, 0], [0, 0, 0, 1]]
    measure(save(tmp_path / "a_seg.nii.gz", mask, affine).parent)
    thickest = max(read_rows(tmp_path / "segments.csv"), key=lambda row: float(row["thickness_ed_mm"]))
    assert thickest["segment"] == "7"
    assert "anterior" not in table(tmp_path)["a"]["notes"]


def test_rates_and_the_curve_follow_the_frames_times(tmp_path):
    radii = np.sqrt(500 + 200 * np.cos(np.arange(20) * np.pi / 10))
    cine = np.stack([heart(radius, 8, taper=0).T for radius in radii], axis=-1)
    save(tmp_path / "a" / "a_seg.nii.gz", cine, np.diag([1.5, 1.5, 10, 1]))
    save(tmp_path / "untimed" / "b_seg.nii.gz", cine, np.diag([1.5, 1.5, 10, 1]))
    (tmp_path / "a" / "Info.cfg").write_text("HeartRate: 75")
    found = table(measure(tmp_path))
    swing_ml = np.pi * 200 * 90 / 1000
    for column in ("lv_per_ml_s", "lv_pfr_ml_s"):
        assert float(found["a"][column]) == pytest.approx(swing_ml * 2 * np.pi / 0.8, rel=0.03)
        assert found["untimed"][column] == ""
    curve = [row for row in read_rows(tmp_path / "volumes.csv") if row["subject"] == "a"]
    assert [float(row["time_ms"]) for row in curve] == pytest.approx(40 * np.arange(20))
    assert [float(row["lv_ml"]) for row in curve] == pytest.approx(np.pi * radii**2 * 0.09, rel=0.01)


@needs_data
def test_acdcs_hypertrophic_hearts_are_thick_and_its_infarcted_ones_thicken_unevenly():
    thickest, uneven = {}, {}
    for patient in sorted(ACDC.glob("patient*")):
        if (group := read_info(patient)["group"]) in ("NOR", "HCM", "MINF"):
            labels = [read_scan(path) for path in sorted(patient.glob("*_gt.nii.gz"))]
            found = regions(*(x.voxels[0].astype(np.uint8) for x in labels), spacing=labels[0].grid.spacing_mm)
            thickest.setdefault(group, []).append(found.values["lv_wall_max_mm"])
            gains = [row.thickness_es_mm / row.thickness_ed_mm - 1 for row in found.segments if row.thickening_percent]
            uneven.setdefault(group, []).append(np.std(gains) / np.mean(gains))
    assert np.median(thickest["HCM"]) > 15 > 12 > np.median(thickest["NOR"])
    assert mannwhitneyu(thickest["HCM"], thickest["NOR"], alternative="greater").pvalue < 1e-4
    assert mannwhitneyu(uneven["MINF"], uneven["NOR"], alternative="greater").pvalue < 1e-3
