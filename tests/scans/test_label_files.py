"""Labels as other tools save them: any values, a dataset.json, a file for each structure, a volume on a DICOM cine."""

import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from scripts.core.anatomy import HEART, IGNORED, LV, Anatomy, parse_label_order
from scripts.scans import split_scans
from scripts.scans.entries import EntryReader
from scripts.scans.label_orders import default_label_order
from scripts.scans.layouts import find_scans, survey
from scripts.scans.masks import find_masks, label_files, read_mask
from scripts.scans.overlay import misplacement_mm

from ..helpers import DATA, needs_data, refused, save
from .dicoms import ORIGIN, SHORT_AXIS, SPACING, cine, write

RNG = np.random.default_rng(0)
IMAGE, MASK = RNG.random((24, 20, 3)), RNG.integers(0, 4, (24, 20, 3), dtype=np.uint8)


def labels(folder, order="RV,MYO,LV", **settings):
    split = split_scans(folder, label_order=order)
    assert not split.faults and not split.unlabeled
    scans = [EntryReader(order, **settings).read(entry) for entry in split.labeled]
    return {scan.subject: scan.grid.to_file(scan.label.values).tolist() for scan in scans}


def masks(folder, order="RV,MYO,LV"):
    read = [read_mask(entry, order) for entry in find_masks(folder, order)[0]]
    return {scan.subject: scan.grid.to_file(mask).tolist() for scan, mask in read}


@pytest.mark.parametrize(
    "text",
    [
        "MYO=200,LV=500,RV=600",
        "rv = 600; myo = 200; lv = 500; background = 0",
        "MYO:200 LV:500 RV:600",
        ("MYO=200", "LV=500", "RV=600"),
        {"LV": 500, "RV": 600, "MYO": 200},
    ],
    ids=str,
)
def test_names_with_values(text):
    assert parse_label_order(parse_label_order(text)).text == "MYO=200,LV=500,RV=600"


def test_values_from_one_are_a_plain_order():
    assert parse_label_order("LV=3,RV=1,left atrium=2").text == "RV,left atrium,LV"


@pytest.mark.parametrize("text", ["LV=1,RV=1", "LV=0", "LV,RV=2", "LV=1.5", "LV=-1", "LV=70000", "LV=", "LV=1,lv=2"])
def test_values_that_cannot_be(text):
    with refused("label_order"):
        parse_label_order(text)


def test_a_results_anatomy_keeps_the_values_that_its_masks_are_saved_with():
    anatomy = Anatomy.from_stored(json.loads(json.dumps(Anatomy.usual(HEART).in_order("LV=500,MYO=200").stored())))
    assert anatomy.structures.to_file(np.arange(3, dtype=np.uint8)).tolist() == [0, 200, 500]


@pytest.mark.parametrize(("values", "dtype"), [((200, 500, 600), "i2"), ((2, 3, 255), "u1"), ((1, 2, 4), "f4")])
def test_a_label_may_have_any_values(tmp_path, values, dtype):
    save(tmp_path / "a.nii", IMAGE)
    save(tmp_path / "a_gt.nii", np.array([0, *values], dtype)[MASK])
    order = "RV={},MYO={},LV={}".format(*values)
    assert labels(tmp_path, order) == masks(tmp_path, order) == {"a": MASK.tolist()}
    two = labels(tmp_path, order.rpartition(",")[0], ignore_value=values[2])
    assert two == {"a": np.where(MASK == 3, IGNORED, MASK).tolist()}
    with refused("a_gt.nii", f"NAME={values[2]}"):
        labels(tmp_path)


def test_an_accepted_mask_is_read_with_the_values_that_it_was_saved_with(tmp_path):
    image, label = save(tmp_path / "a.nii", IMAGE), save(tmp_path / "b.nii", np.array([0, 600, 200, 500], "u2")[MASK])
    entry = {"image": image, "label": label, "frames": [0], "label_order": ["MYO=200", "LV=500", "RV=600"]}
    scan = EntryReader().read(entry)
    np.testing.assert_array_equal(scan.grid.to_file(scan.label.values), MASK)


@pytest.mark.parametrize(
    ("stated", "order"),
    [
        ({"background": 0, "LV": 1, "MYO": 2, "RV": 3, "ignore": 4}, "LV,MYO,RV"),
        ({"0": "background", "1": "Anterior", "2": "Posterior"}, "Anterior,Posterior"),
        ({"background": "0", "RV": "1", "MLV": "2", "LVC": "3"}, "RV,MYO,LV"),
        ({"LVBP": [1], "left ventricle myocardium": 4}, "LV=1,MYO=4"),
        (None, "a,b"),
    ],
    ids=str,
)
def test_a_dataset_json_gives_the_default_order(tmp_path, stated, order):
    (tmp_path / "task" / "labelsTr").mkdir(parents=True)
    (tmp_path / "task" / "dataset.json").write_text(json.dumps({"labels": stated}))
    assert [default_label_order(tmp_path / at, "a,b") for at in ("", "task", "task/labelsTr")] == [order] * 3


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (['{"labels": {"heart": [1, 2]}}'], "not one value"),
        (['{"labels": '], "not valid JSON"),
        (['{"labels": {"LV": 1}}', '{"labels": {"RV": 1}}'], "several orders"),
    ],
)
def test_a_dataset_json_that_gives_no_one_order(tmp_path, texts, cause):
    for number, text in enumerate(texts):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "dataset.json").write_text(text)
    with refused("dataset.json", cause):
        default_label_order(tmp_path, HEART)


TOTAL = ("heart_ventricle_right", "heart_myocardium", "heart_ventricle_left", "heart_atrium_left")
USUAL = ("RV", "myo", "LV")
STRUCTURE_FILES = {
    "TotalSegmentator": ("ann/image.nii", "ann/segmentations/{}.nii.gz", TOTAL),
    "any folder": ("ann/cine.nii", "ann/totalseg/{}.nii", TOTAL),
    "a folder of its name": ("images/ann.nii", "labels/ann/{}.nii", USUAL),
    "beside it": ("ann.nii", "ann_{}.nii", USUAL),
    "with a word for label": ("ann.nii", "ann_{}_mask.nii", ("rv_endo", "LV_epi", "LV endo")),
    "Slicer": ("ann/5 cine.nii", "ann/Segmentation-{}-label.nii", ("Right ventricle", "Myocardium", "Left ventricle")),
    "a folder each": ("images/ann.nii", "masks/{}/ann.nii", USUAL),
}


@pytest.mark.parametrize(("image", "pattern", "names"), STRUCTURE_FILES.values(), ids=STRUCTURE_FILES)
def test_a_file_for_each_structure(tmp_path, image, pattern, names):
    for value, name in enumerate(names, 1):
        region = np.isin(MASK, (2, 3) if "epi" in name else value)
        save(tmp_path / pattern.format(name), region.astype("u1") * (255 if value == 1 else 1))
    assert list(masks(tmp_path).values()) == [MASK.tolist()]
    save(tmp_path / image, IMAGE)
    assert labels(tmp_path) == masks(tmp_path) == {"ann": MASK.tolist()}
    assert [entry["image"] for entry in find_scans(tmp_path)] == [str(tmp_path / image)]
    assert len(label_files(find_masks(tmp_path)[0][0])) == 3


def test_a_folder_of_structures_is_measured_as_its_owners(tmp_path):
    for value, name in enumerate(("front", "back"), 1):
        save(tmp_path / "ann" / "segmentations" / f"{name}.nii", np.uint8(value == MASK))
    assert masks(tmp_path / "ann" / "segmentations", "front,back") == {"ann": (MASK * (MASK < 3)).tolist()}


def test_a_scan_may_be_named_after_a_structure(tmp_path):
    save(tmp_path / "ann_LV.nii", IMAGE)
    save(tmp_path / "ann_LV_gt.nii", np.uint8(MASK == LV))
    assert labels(tmp_path, "LV") == {"ann_LV": np.uint8(MASK == LV).tolist()}


def test_masks_with_no_word_for_label_are_measured_with_their_info(tmp_path):
    for name in ("ann_ED", "ann_ES", "bob"):
        save(tmp_path / f"{name}.nii", MASK)
    (tmp_path / "Info.cfg").write_text("HeartRate: 60")
    entries, faults = find_masks(tmp_path)
    assert [(x["name"], x["subject"]) for x in entries] == [("ann_ED", "ann"), ("ann_ES", "ann"), ("bob", "bob")]
    scan, _ = read_mask(entries[0])
    assert (faults, len(scan.voxels), scan.facts["heart_rate_bpm"]) == ([], 0, 60)


CINE_MASK = RNG.integers(0, 4, (24, 20, 3, 6), dtype=np.uint8)
_ACROSS, _DOWN = np.reshape(SHORT_AXIS, (2, 3))
_AXES = np.column_stack([_ACROSS * SPACING[1], _DOWN * SPACING[0], 10 * np.cross(_ACROSS, _DOWN)])
CINE_AFFINE = np.diag([-1, -1, 1, 1]) @ nib.affines.from_matvec(_AXES, ORIGIN)


@pytest.fixture
def study(tmp_path):
    write(tmp_path / "ann" / "DICOM", cine(RNG.integers(0, 999, CINE_MASK.shape[::-1])))
    return tmp_path


@pytest.mark.parametrize("name", ["ann/ann_gt.nii", "ann/Segmentation.nii", "labels/7.nii", "ann_seg.mha"])
def test_a_volume_on_a_dicom_cines_grid_is_its_label(study, name):
    turned = nib.Nifti1Image(CINE_MASK, CINE_AFFINE).as_reoriented([[0, 1], [1, -1], [2, -1]])  # as dcm2niix may
    path = save(study / name.replace(".mha", ".nii"), np.asarray(turned.dataobj), turned.affine)
    if name.endswith(".mha"):
        sitk.WriteImage(sitk.ReadImage(path), study / name)
        path.unlink()
    assert labels(study) == masks(study) == {"ann": CINE_MASK.tolist()}


def test_single_volumes_name_their_frames_of_a_dicom_cine(study):
    save(study / "ann" / "ann_frame02_gt.nii", CINE_MASK[..., 1], CINE_AFFINE)
    save(study / "ann" / "ann_ES_LV.nii", np.uint8(CINE_MASK[..., 4] == LV), CINE_AFFINE)
    with refused("two labels"):
        split_scans(study).scored("validation")
    (study / "ann" / "Info.cfg").write_text("ES: 5")
    expected = np.zeros_like(CINE_MASK)
    expected[..., 1], expected[..., 4] = CINE_MASK[..., 1], LV * (CINE_MASK[..., 4] == LV)
    assert masks(study) == {"ann": expected.tolist()}


@pytest.mark.parametrize(
    ("name", "mask", "affine", "cause"),
    [
        ("ann_gt", CINE_MASK[..., 0], CINE_AFFINE, "NAME_frame12_gt"),
        ("ann_frame07_gt", CINE_MASK[..., 0], CINE_AFFINE, "frames 1 to 6"),
        ("ann_gt", CINE_MASK, None, "does not say where it lies"),
        ("ann_gt", CINE_MASK[1:], CINE_AFFINE, "its shape is"),
    ],
)
def test_a_volume_that_cannot_be_laid_on_a_dicom_cine(study, name, mask, affine, cause):
    save(study / "ann" / f"{name}.nii", mask, affine)
    with refused(name, cause):
        EntryReader().read(split_scans(study).scored("validation")[0])


@needs_data
@pytest.mark.parametrize(
    ("case", "is_displaced"),
    [
        ("es/SC-HYP-07", False),
        ("es/SC-HYP-11", False),
        ("es/SC-N-05", False),
        ("ed/SC-N-06", True),
        ("es/SC-N-06", True),
    ],
)
def test_a_small_cavity_that_also_fits_elsewhere_is_not_displaced(case, is_displaced):
    [entry] = survey(DATA / "sunnybrook-lv" / case).entries
    assert bool(misplacement_mm(EntryReader("LV,MYO").read(entry))) == is_displaced
