import numpy as np
import pytest

from scripts.core.anatomy import HEART, IGNORED, heart_name, parse_label_order

from .helpers import refused


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("lv, Myo ,scar", ("LV", "MYO", "SCAR")),
        ("LV MYO RV", ("LV", "MYO", "RV")),
        (("anterior", 2), ("anterior", "2")),
        ("[LV; left  atrium];", ("LV", "left atrium")),
        ("LV scar", ("LV scar",)),
        ("Vorhöfe", ("Vorhöfe",)),
    ],
)
def test_names_as_people_type_them(text, names):
    assert parse_label_order(text) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "from 1 to 32"),
        ([f"s{n}" for n in range(33)], "from 1 to 32"),
        ("left atrium,Left_Atrium", "once"),
        ("LV,,LA", "starts with a letter"),
        ("LV,=1+1", "starts with a letter"),
        ("background,LV", "0 is the background"),
        ("LV,LV EDV", "cannot be"),
    ],
)
def test_names_that_cannot_be(text, cause):
    with refused(cause):
        parse_label_order(text)


def test_a_structure_that_is_left_out_becomes_what_surrounds_it():
    mask = np.array([0, 1, 2, 3, 4, IGNORED])
    assert parse_label_order("LV,MYO,SCAR,LA").values_in(HEART)[mask].tolist() == [0, 3, 2, 2, 0, IGNORED]


@pytest.mark.parametrize(
    ("text", "name"),
    [("LV_endo", "LV"), ("lv blood pool", "LV"), ("LV-epi", "MYO"), ("Right Ventricle", "RV"), ("LV scar", "SCAR")],
)
def test_whole_names_of_the_hearts_structures(text, name):
    assert heart_name(text) == name
