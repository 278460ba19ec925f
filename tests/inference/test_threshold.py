"""The chance from which a slice is drawn: its fit, and where it is stored."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from scripts.core.anatomy import HEART
from scripts.inference.prediction import Extents, Prediction
from scripts.inference.stored import read_description
from scripts.training.handlers import threshold
from scripts.training.handlers.threshold import CANDIDATES, dice_by_threshold, fit_threshold

from ..helpers import ACDC_ANATOMY, ROOT, train


def test_dice_at_each_threshold_by_hand():
    """Of three slices of RV, the first is drawn and not labelled, and the last is labelled and not drawn."""
    mask, guess, label = np.zeros((3, 1, 3, 2, 2), np.uint8)
    mask[0, :2], guess[0, 2], label[0, 1:] = 1, 1, 1
    scores = np.tile(np.array([0.705, 1, 0.555])[:, None], (1, 1, 3))
    scan = SimpleNamespace(label=SimpleNamespace(structures=HEART, values=label, unlabelled=("MYO", "LV")))
    extents = Extents(scores, scores, np.ones(scores.shape, bool))
    [dice] = dice_by_threshold(Prediction(scan, ACDC_ANATOMY, mask, guess=guess, extents=extents))
    assert dice == pytest.approx(np.select([CANDIDATES < 0.555, CANDIDATES < 0.705], [4 / 5, 2 / 4], 2 / 3))


@pytest.mark.parametrize(("patients", "expected"), [(0, 0.6), (2, 0.62), (10, 0.65), (90, 0.69)])
def test_the_fit_moves_further_from_the_prior_with_more_patients(patients, expected):
    assert fit_threshold([-abs(CANDIDATES - 0.7)] * patients, 0.6) == expected


def test_patients_with_no_doubtful_slice_leave_the_threshold_as_it_is():
    assert fit_threshold([np.full(len(CANDIDATES), 0.9)] * 30, 0.64) == 0.64


def test_a_run_stores_what_it_has_fitted(phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(threshold, "fit_threshold", lambda patients, prior: prior + len(patients) / 8)
    run = train(phantoms, tmp_path, epochs=1, steps_per_epoch=1, use_unlabeled=False)
    assert read_description(run)["prediction"]["slice_threshold"] == 0.6 + 1 / 8


def test_weights_of_format_4_get_the_default(tmp_path):
    description = json.loads((ROOT / "models" / "model.json").read_text()) | {"format_version": 4}
    del description["prediction"]["slice_threshold"]
    (tmp_path / "model.json").write_text(json.dumps(description))
    shutil.copy(tmp_path / "model.json", tmp_path / "model.pt")
    assert read_description(tmp_path)["prediction"] == description["prediction"] | {"slice_threshold": 0.6}
