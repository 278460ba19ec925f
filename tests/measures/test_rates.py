import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from scripts.measures.cardiac.rates import smooth_curve
from scripts.measures.cardiac.regional import measure_regions
from scripts.measures.subjects import measure_subject

from ..helpers import rows, table
from .hearts import measure
from .test_function import frame, record
from .ventricles import Ventricle, any_ventricle, cosine, lifelike


def peak_rates(volumes, frame_ms, phases_of=None):
    totals = (volumes if phases_of is None else phases_of).sum(axis=1)
    curve = smooth_curve(volumes, totals.argmax(), totals.argmin())
    return tuple(slope and 1000 * slope / frame_ms for slope in (curve.ejection, curve.filling))


def cine(volumes_ml, **facts):
    voxels = (20 * volumes_ml).round().astype(int).tolist()
    return record(*(frame(sum(own), sum(own), slice_voxels={"LV": own, "RV": own}) for own in voxels), **facts)


def errors(count, **fixed):
    """The larger of the two rates' relative errors, for each of so many ventricles."""
    found = []
    for rng in map(np.random.default_rng, range(count)):
        ventricle = any_ventricle(rng, **fixed)
        scan = cine(ventricle.volumes_ml()[:, :: rng.choice([1, -1])], frame_ms=ventricle.frame_ms, beat_share=1)
        row = measure_subject([scan]).row
        rates = row["lv_per_ml_s"], row["lv_pfr_ml_s"]
        found.append(np.abs(np.divide(rates, ventricle.true_rates) - 1).max())
    return np.array(found)


def test_a_base_that_descends_through_thick_slices_gives_the_true_rates():
    assert errors(25).max() < 0.2


@pytest.mark.parametrize(("narrowing", "usual_error"), [(0.1, 0.13), (0, 0.25)])
def test_a_ventricle_that_hardly_narrows_gives_them_roughly(narrowing, usual_error):
    assert np.median(errors(20, narrowing=narrowing)) < usual_error


@pytest.mark.parametrize("course", [cosine, lifelike])
@pytest.mark.parametrize("frames", [14, 25, 50])
def test_a_curve_without_steps_is_not_blunted(course, frames):
    sections_ml = np.array([3, 9, 14, 18, 20, 21, 21])
    volumes = sections_ml * (1 - 0.6 * course(np.arange(frames)[:, None] / frames))
    slopes = np.diff(course(np.linspace(0, 1, 1001))) * 1000 * 0.6 * sections_ml.sum()
    assert peak_rates(volumes, 1000 / frames) == pytest.approx((slopes.max(), -slopes.min()), rel=0.06)


@pytest.mark.parametrize("seed", range(6))
def test_noise_a_flicker_and_gradual_slices_hardly_move_the_rates(seed):
    rng = np.random.default_rng(seed)
    ventricle = any_ventricle(rng, frames=30)
    volumes = ventricle.volumes_ml()
    noisy = volumes * rng.normal(1, 0.01, (30, 1)) * rng.normal(1, 0.01, volumes.shape)
    flickering, frame = volumes.copy(), volumes.sum(axis=1).argsort()[rng.integers(3, 27)]
    flickering[frame, np.flatnonzero(volumes[frame])[-1]] = 0
    shares = ndimage.uniform_filter1d((volumes > 0).astype(float), 3, axis=0, mode="wrap")
    gradual = shares * np.where(volumes > 0, volumes, np.roll(volumes, 1, axis=1))
    for copy, tolerance in ((noisy, 0.12), (flickering, 0.1), (gradual, 0.05)):
        assert peak_rates(copy, 30, volumes) == pytest.approx(peak_rates(volumes, 30), rel=tolerance)


@pytest.mark.parametrize(("place", "share"), [(10, 0.7), (10, 1.3), (0, 1.15)])
def test_the_smooth_curve_meets_a_correction_of_ed_or_es_and_the_rates_follow(place, share):
    volumes = np.array([3, 9, 14, 18, 20, 21, 21]) * (1 - 0.6 * cosine(np.arange(20)[:, None] / 20))
    volumes[place] *= share
    row, view, _ = measure_subject([cine(volumes, frame_ms=50, ed_frame=1, es_frame=11)])
    smooth = list(measure_regions(view).smooth_ml.values())
    assert (smooth[0], smooth[10]) == pytest.approx((row["lv_edv_ml"], row["lv_esv_ml"]), abs=2)
    assert row["lv_per_ml_s"] == pytest.approx(np.pi * row["lv_sv_ml"], rel=0.05)  # a cosine's, in a beat of 1 s


def test_a_cine_that_stops_at_es_has_no_filling_rate():
    ventricle = Ventricle(seen=0.55)
    ejection, filling = peak_rates(ventricle.volumes_ml(), ventricle.frame_ms)
    assert (ejection, filling) == (pytest.approx(ventricle.true_rates[0], rel=0.2), None)


def test_a_still_ventricle_has_rates_of_zero():
    assert peak_rates(np.tile([2.0, 8, 12, 14, 14], (20, 1)), 40) == pytest.approx((0, 0), abs=1e-6)


def test_a_lone_mask_is_timed_by_its_header_and_keeps_its_voxel_counts(tmp_path):
    ventricle = Ventricle(frames=18)
    for unit, step in (("sec", 0.05), ("msec", 50), ("unknown", 50)):
        image = nib.Nifti1Image(3 * ventricle.cavity().T.astype(np.uint8), np.diag([1.5, 1.5, 10, 1]))
        image.header.set_zooms((1.5, 1.5, 10, step))
        image.header.set_xyzt_units("mm", unit)
        (tmp_path / unit).mkdir()
        nib.save(image, tmp_path / unit / f"{unit}_seg.nii.gz")
    found = table(measure(tmp_path))
    for unit in ("sec", "msec"):
        rates = [float(found[unit][column]) for column in ("lv_per_ml_s", "lv_pfr_ml_s")]
        assert rates == pytest.approx(ventricle.true_rates, rel=0.1)
    assert found["unknown"]["lv_per_ml_s"] == ""
    curve = [float(row["lv_ml"]) for row in rows(tmp_path / "volumes.csv") if row["subject"] == "sec"]
    assert curve == pytest.approx(ventricle.volumes_ml().sum(axis=1), abs=0.01)
    smooth = [float(row["lv_smooth_ml"]) for row in rows(tmp_path / "volumes.csv") if row["subject"] == "sec"]
    assert smooth == pytest.approx(curve, abs=13)  # half of the basal slice, which the points count whole or not at all
    assert -np.diff(smooth).min() / 0.05 == pytest.approx(float(found["sec"]["lv_per_ml_s"]), rel=0.03)
