import json
from pathlib import Path

import pytest

from scripts.scans import split_scans
from scripts.scans.entries import EntryReader, read_each
from scripts.scans.layouts import survey

from ..helpers import ACDC, DATA, needs_data, refused


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


LAYOUTS = {
    "acdc": {"p1/p1_frame01.nii.gz": ("p1", "p1/p1_frame01_gt.nii.gz"), "p1/p1_4d.nii.gz": ("p1", None)},
    "flat": {"a.nii": ("a", "a_gt.nii.gz"), "b é.NII.GZ": ("b é", "b é_Mask.nii"), "c.nii": ("c", None)},
    "flat frames": {"p1_frame01.nii": ("p1", None), "p1_frame09.nii": ("p1", None), "p2_ED.nii": ("p2", None)},
    "m&ms": {
        "Labeled/A0/A0_sa.nii.gz": ("A0", "Labeled/A0/A0_sa_gt.nii.gz"),
        "Unlabeled/B1/B1_sa.nii.gz": ("B1", None),
    },
    "nnu-net": {"imagesTr/a_0000.nii.gz": ("a", "labelsTr/a.nii.gz"), "imagesTs/b_0000.nii.gz": ("b", None)},
    "monai label": {"a.nii.gz": ("a", "labels/final/a.nii.gz"), "b.nii.gz": ("b", None)},
    "slicer": {"a.nrrd": ("a", "a.seg.nrrd"), "p/5 cine.nrrd": ("p", "p/Segmentation.seg.nrrd")},
    "namesakes": {"a.nii": ("a", None), "a.nrrd": ("a_2", None)},
    "folder each": {"ann/image.nii": ("ann", "ann/label.nii"), "bob/sa.nii": ("bob", "bob/sa_seg.nii")},
    "two sites": {"x/a.nii": ("x/a", None), "x/b.nii": ("b", None), "y/a.nii": ("y/a", None), "y/c.nii": ("c", None)},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, layout):
    clutter = ["._a.nii", "notes.txt", "labels/original/a.nii.gz", "out/a_seg.nii.gz", "out/a_uncertainty.nii.gz"]
    touch(tmp_path, *layout, *(label for _, label in layout.values() if label), *clutter)
    found = {Path(case["image"]): (case["subject"], case.get("label")) for case in survey(tmp_path).entries}
    assert found == {tmp_path / image: (who, label and str(tmp_path / label)) for image, (who, label) in layout.items()}


def test_labels_that_pair_with_nothing_or_twice_are_all_named(tmp_path):
    with refused("b_gt.nii", "no image", "two labels"):
        split_scans(touch(tmp_path, "a.nii", "a_gt.nii", "labels/a.nii", "b_gt.nii")).scored("training")


def patients(root, count):
    return touch(root, *(f"p{n:02}_frame{f}{end}.nii" for n in range(count) for f in (1, 2) for end in ("", "_gt")))


def subjects(cases):
    return sorted({case["subject"] for case in cases})


@pytest.mark.parametrize(("count", "held"), [(4, []), (5, ["p04"]), (11, ["p04", "p09"])])
def test_a_fifth_of_the_labelled_patients_validate(tmp_path, count, held):
    split = split_scans(touch(patients(tmp_path, count), "extra.nii"))
    assert subjects(split.validation) == held
    assert len(split.labeled) == 2 * (count - len(held))
    assert subjects(split.unlabeled) == ["extra"]
    assert len(split.scored("validation")) == 2 * count


def datalist(root, content):
    (root / "list.json").write_text(json.dumps(content))
    return root / "list.json"


def test_a_split_file_sets_the_order_and_hides_the_other_labels(tmp_path):
    parts = {"training": ["p03", "p00", "p01"], "validation": ["p02"], "test": ["elsewhere"]}
    split = split_scans(patients(tmp_path, 5), datalist(tmp_path, parts), labeled_patients=1)
    assert (subjects(split.labeled), subjects(split.unlabeled)) == (["p03"], ["p00", "p01"])
    assert "_gt" not in str(split.unlabeled)
    with refused("test split has no labelled scan"):
        split.scored("test")


def test_a_decathlon_datalist(tmp_path):
    pair = {"image": "./p00_frame1.nii", "label": "./p00_frame1_gt.nii"}
    parts = {"name": "hearts", "training": [pair, {"image": "p01_frame1.nii"}], "test": ["p02_frame1.nii"]}
    split = split_scans(patients(tmp_path, 3), datalist(tmp_path, parts))
    assert [Path(case["label"]).name for case in split.labeled] == ["p00_frame1_gt.nii"]
    assert subjects(split.unlabeled) == ["p01"]


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"training": ["p00", "p01"], "validation": ["p01"]}, ["p01 is in both training and validation"]),
        ({"training": ["p00_frame1.nii"], "test": ["p00_frame2.nii"]}, ["p00 is in both training and test"]),
        ({"training": ["p00", "p77"]}, ["p77 of the training part"]),
        ({"training": ["p77"]}, ["none of the patients"]),
        (["p00"], ["lists named training"]),
    ],
)
def test_bad_datalists(tmp_path, parts, words):
    with refused("list.json", *words):
        split_scans(patients(tmp_path, 2), datalist(tmp_path, parts))


@needs_data
@pytest.mark.parametrize(("percent", "count"), [(2, 1), (5, 3), (10, 7), (20, 14), (100, 70)])
def test_the_labelled_share_as_a_percentage(percent, count):
    assert len(subjects(split_scans(ACDC, DATA / "acdc-split.json", labeled_percent=percent).labeled)) == count


@needs_data
def test_one_percent_is_thirteen_seeded_slices():
    drawn = [split_scans(ACDC, DATA / "acdc-split.json", labeled_percent=1, seed=seed).labeled for seed in (0, 0, 1)]
    assert [sum(len(case["slices"]) for case in cases) for cases in drawn] == [13] * 3
    assert drawn[0] == drawn[1] != drawn[2]


@needs_data
def test_the_acdc_split():
    split = split_scans(ACDC, DATA / "acdc-split.json", labeled_patients=3)
    assert subjects(split.labeled) == ["patient038", "patient050", "patient099"]
    assert [len(cases) for cases in (split.labeled, split.unlabeled, split.validation)] == [6, 134, 20]


def test_a_fault_keeps_its_path_whatever_that_holds(tmp_path):
    touch(tmp_path, "site: a/b.nii", "site: a/c.dcm", "site: a/d_gt.nii")
    split = split_scans(tmp_path)
    faults = split.faults + read_each(split.unlabeled, EntryReader().read)[1]
    assert [fault.path for fault in faults] == [str(tmp_path / "site: a" / x) for x in ("c.dcm", "d_gt.nii", "b.nii")]
