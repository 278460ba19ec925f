import numpy as np
import pytest

from scripts.core.anatomy import HEART
from scripts.core.colours import COLOURS
from scripts.evaluation.figures import draw_bland_altman, outcomes
from scripts.evaluation.pictures import area_around, contours
from scripts.measures.table import CARDIAC

from ..phantoms import phantom


def test_contours_lie_on_an_image_of_another_resolution():
    label = phantom(4)[1].T
    picture = contours((label == 3).repeat(2, 1).repeat(3, 2), label, HEART, area_around(label[None], (2, 2)))
    bright, drawn = (picture > 128).all(-1), (picture == COLOURS["LV"]).all(-1)
    assert np.argwhere(drawn[:, :144]).mean(0) == pytest.approx(np.argwhere(bright[:, :144]).mean(0), abs=1)


def test_the_papers_colours():
    colours = outcomes(np.array([2, 1, 0, 0]), np.array([3, 0, 1, 0]))
    assert colours.tolist() == [[1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_a_bland_altman_plot_has_means_against_differences():
    [axes] = draw_bland_altman({CARDIAC[0]: [(100, 110), (150, 140)]}, "yours").axes
    assert axes.collections[0].get_offsets().tolist() == [[105, -10], [145, 10]]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("mean of uavit and yours (ml)", "uavit - yours (ml)")
