"""The demo's phantoms are plausible hearts, and the shipped weights take them for such."""

import numpy as np
import pytest

from scripts.api import Model
from scripts.scans.phantom_shapes import Heart
from scripts.scans.phantoms import SPACING_MM, phantom, write_phantoms

from ..helpers import voxels

ED, ES = 0, 5


def volumes_ml(label):
    """Of the RV, the myocardium and the LV, in each frame."""
    return [(label == value).sum(axis=(0, 1, 2)) * np.prod(SPACING_MM) / 1000 for value in (1, 2, 3)]


@pytest.mark.parametrize("seed", [0, 11, 12, 13])
def test_a_phantom_pumps_like_a_heart(seed):
    rv, muscle, lv = volumes_ml(phantom(seed)[1])
    for curve in (lv, rv):
        assert (curve.argmax(), curve.argmin()) == (ED, ES)
        assert 85 < curve[ED] < 200
        assert 0.35 < 1 - curve[ES] / curve[ED] < 0.8
    assert rv[ED] - rv[ES] == pytest.approx(lv[ED] - lv[ES], rel=0.03)
    assert 60 < 1.05 * muscle[ED] < 170

    filling = np.diff(lv[ES:], append=lv[ED])
    early, diastasis, atrial_kick = filling[:4].sum(), filling[4:7].sum(), filling[7:].sum()
    assert early > atrial_kick
    assert atrial_kick / 2 > diastasis / 3  # for each frame


def test_a_heart_ejects_its_fraction_and_keeps_its_muscle():
    z, x, y = np.ogrid[0.5:90, -90.5:50, -70.5:70]  # voxels of 1 mm
    heart = Heart(radius_mm=25, length_mm=80, wall_mm=8, ejection_fraction=0.6)
    (_, muscle_ed, edv), (_, muscle_es, esv) = (map(np.sum, heart.ventricles((x, y, z), c).masks()) for c in (0, 1))
    assert edv == pytest.approx(0.75 * np.pi * 25**2 * 80, rel=0.01)  # 1 - depth^3 has a mean of 3/4
    assert 1 - esv / edv == pytest.approx(0.6, abs=0.01)
    assert muscle_es == pytest.approx(muscle_ed, rel=0.02)


def test_five_of_seven_different_cines_are_labelled_at_ed_and_es(tmp_path):
    write_phantoms(tmp_path)
    assert len(list(tmp_path.glob("*/phantom00?.nii"))) == 7
    curves = [volumes_ml(voxels(path))[2] for path in tmp_path.glob("*/*_gt.nii")]
    assert [np.flatnonzero(lv).tolist() for lv in curves] == [[ED, ES]] * 5
    assert len({lv[ED] for lv in curves}) == 5


def test_the_shipped_weights_draw_both_ventricles():
    image, label = (cine[..., [ED, ES]] for cine in phantom(1))
    mask = Model.load().predict(image, SPACING_MM, views=1).mask
    for value, least in ((1, 0.88), (2, 0.83), (3, 0.9)):
        found, true = mask == value, label == value
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > least
