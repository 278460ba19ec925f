"""The shipped weights, on real scans."""

import json

import nibabel as nib
import numpy as np
import pytest

import scripts

from .helpers import ACDC, CONFIGS, DATA, ROOT, dice, evaluate, needs_data, rows, segment, voxels
from .scans.test_geometry import ORIENTATIONS

pytestmark = needs_data
SHIPPED = ROOT / "models" / "model.pt"


def test_the_shipped_split_is_the_literatures():
    ours, theirs = (
        json.loads(path.read_text()) for path in (CONFIGS / "splits" / "acdc.json", DATA / "acdc-split.json")
    )
    assert {part: ours[part] for part in theirs} == theirs


def test_a_validation_patient(tmp_path):
    [row] = rows(evaluate(ACDC / "patient019", tmp_path, SHIPPED, repeatability=False) / "subjects.csv")
    assert float(row["mean_dice"]) > 0.92
    assert float(row["lv_ef_percent"]) == pytest.approx(float(row["lv_ef_percent_label"]), abs=3.3)


def test_a_real_scan_in_another_order_and_scale_gives_the_same_mask():
    path = ACDC / "patient028" / "patient028_frame01.nii.gz"
    turned = nib.apply_orientation(voxels(path), ORIENTATIONS[7]) / 300
    sizes = np.array(nib.load(path).header.get_zooms())[np.argsort(ORIENTATIONS[7][:, 0])]
    expected = nib.apply_orientation(scripts.segment(path).mask, ORIENTATIONS[7])
    assert dice(scripts.segment(turned, sizes).mask, expected) >= 0.97


def test_a_real_stack_reversed_thinned_cut_or_alone():
    path = ACDC / "patient019" / "patient019_frame01.nii.gz"
    image, (x, y, z) = voxels(path), nib.load(path).header.get_zooms()
    whole = scripts.segment(image, (x, y, z))
    assert whole.measurements["flags"] == []
    np.testing.assert_array_equal(scripts.segment(image[..., ::-1], (x, y, z)).mask, whole.mask[..., ::-1])
    for kept, spacing_mm, flags in [
        (slice(4, 5), z, []),
        (slice(1, None, 2), 2 * z, ["slices far apart"]),
        (slice(3, None), z, ["misses the base"]),
        (slice(7), z, ["misses the apex"]),
    ]:
        part = scripts.segment(image[..., kept], (x, y, spacing_mm))
        assert dice(part.mask, whole.mask[..., kept]) > 0.95
        assert [flag for flag in flags if flag not in str(part.measurements["flags"])] == []


def test_a_cine_that_goes_past_the_valves_against_its_experts(tmp_path):
    """They drew the LV in 9 of 12 slices. The weights learnt from this cine, so it guards the pipeline alone."""
    cine = DATA / "sunnybrook" / "SCD0000101"
    [row] = rows(segment(cine, tmp_path, SHIPPED) / "measurements.csv")
    assert float(row["lv_ef_percent"]) == pytest.approx(26.2, abs=6)
    assert float(row["lv_edv_ml_low"]) < 191.3 < float(row["lv_edv_ml_high"])
    # The experts drew no RV, and its last slice at ES lies near the limit of a flag.
    assert [flag for flag in row["flags"].split("; ") if flag and not flag.startswith("doubtful end slice: RV")] == []
    assert row["notes"] == ""
    mask = voxels(tmp_path / "SCD0000101_seg.nii.gz")
    assert np.count_nonzero((mask == 3).any(axis=(0, 1, 3))) == 9
    for value in (1, 2, 3):
        held = (mask == value).any(axis=(0, 1))
        assert (held != np.roll(held, 1, axis=1)).sum(axis=1).max() <= 2
