"""Function is measured only on one whole heartbeat."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from scripts.core.flags import Kind
from scripts.inference.prediction import Prediction
from scripts.measures.subjects import measure_subject
from scripts.scans.entries import EntryReader
from scripts.study.records import make_record

from ..helpers import ACDC, ACDC_ANATOMY, needs_data, save, voxels
from ..phantoms import phantom
from .test_function import alike, record

FUNCTION = {"lv_ef_percent", "rv_ef_percent", "lv_sv_ml", "lv_co_l_min", "lv_gcs_percent", "lv_per_ml_s"}
# Of the stroke volume, through a beat: ejection, early filling, a pause, and an atrial kick of 40%.
PHASES, FILLING = [0, 0.05, 0.35, 0.42, 0.6, 0.85, 0.97, 1], [1, 0.95, 0, 0, 0.55, 0.6, 1, 1]


def cine(phases, ef=0.6, noise=0.0, seed=0, **facts):
    volumes = 3000 * (1 - ef + ef * np.interp(np.mod(phases, 1), PHASES, FILLING))
    volumes *= np.random.default_rng(seed).normal(1, noise, len(volumes))
    return record(*(alike(round(volume)) for volume in volumes), **facts)


def kinds(records):
    row, view, flags = measure_subject(records)
    assert (view.beat is None) == FUNCTION.isdisjoint(row)
    return [flag.kind for flag in flags]


@pytest.mark.parametrize("seed", range(30))
def test_any_whole_or_prospectively_gated_cine_is_a_beat(seed):
    rng = np.random.default_rng(seed)
    frames, (span, start) = rng.integers(4, 40), [(1, rng.random()), (0.9, 0)][seed % 2]
    phases = start + span * np.arange(frames) / frames
    assert measure_subject([cine(phases, ef=rng.choice([0.05, 0.15, 0.6]), noise=0.005, seed=seed)]).view.beat


@pytest.mark.parametrize(("first", "last"), [(0, 5), (0, 9), (2, 6), (8, 14), (8, 20)])
def test_a_part_of_a_beat_is_named_by_its_curve(first, last):
    part = cine(np.arange(first, last) / 20, heart_rate_bpm=60)
    assert kinds([part])[0] == Kind.OPEN_CURVE
    singles = [replace(part, frames=[frame], phase=number) for number, frame in enumerate(part.frames, first + 1)]
    assert kinds(singles)[0] == Kind.OPEN_CURVE


def test_a_part_whose_curve_closes_is_named_by_its_times():
    around_es = np.arange(6, 11) / 20
    assert kinds([cine(around_es, beat_share=0.35)])[0] == Kind.SHORT_OF_A_BEAT
    assert kinds([cine(around_es, frame_ms=40)])[0] == Kind.TOO_BRIEF


def test_a_whole_curve_under_times_that_are_too_short_is_measured_and_flagged():
    row, _, [flag] = measure_subject([cine(np.arange(20) / 20, beat_share=0.3)])
    assert (row["lv_ef_percent"], flag.kind) == (pytest.approx(60), Kind.SHORT_OF_A_BEAT)


def test_ed_and_es_that_are_named_or_alone_are_a_beat():
    assert kinds([cine(np.arange(9) / 20, ed_frame=1, es_frame=8, beat_share=0.45)]) == []
    assert kinds([cine(np.array([0, 0.4]), beat_share=0.1)]) == []


def labelled(folder, name, image, label, affine=None):
    save(folder / f"{name}_gt.nii", label, affine)
    path = save(folder / f"{name}.nii", image, affine)
    scan = EntryReader().read({"image": str(path), "label": str(folder / f"{name}_gt.nii")})
    return make_record(Prediction(scan, ACDC_ANATOMY, scan.label.values), ACDC_ANATOMY)


@pytest.mark.parametrize(
    ("difference", "kept", "affine"),
    [
        ("voxel size", np.s_[:], np.diag([2.0, 2, 8, 1])),
        ("shape", np.s_[4:], None),
        ("position", np.s_[:], nib.affines.from_matvec(np.diag([2.0, 2, 10]), [0, 0, 20])),
    ],
)
def test_frames_on_two_grids_give_volumes_but_no_function(tmp_path, difference, kept, affine):
    ed = labelled(tmp_path, "a_ED", *phantom(1))
    assert measure_subject([ed, labelled(tmp_path, "a_ES", *phantom(1, 1.0))]).view.beat
    es = labelled(tmp_path, "a_ES", *(part[kept] for part in phantom(1, 1.0)), affine)
    assert kinds([ed, es])[0] == Kind.TWO_GRIDS
    row = measure_subject([ed, es]).row
    assert (row["flags"][0].endswith(difference), row["lv_edv_ml"] > row["lv_esv_ml"] > 0) == (True, True)


@needs_data
def test_another_patients_es_on_the_same_grid_is_flagged(tmp_path):
    def frame(patient, index):
        label = sorted((ACDC / patient).glob("*_gt.nii.gz"))[index]
        parts = (voxels(str(label).replace("_gt", "")), voxels(label))
        return labelled(tmp_path, f"a_{('ED', 'ES')[index]}", *(part[:200, :200, :6] for part in parts))

    assert Kind.TWO_PEOPLE not in kinds([frame("patient061", 0), frame("patient061", 1)])
    assert Kind.TWO_PEOPLE in kinds([frame("patient061", 0), frame("patient019", 1)])
