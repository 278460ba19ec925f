import itertools
import json
import math

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy.spatial.transform import Rotation

from scripts.inference.boxes import Crop
from scripts.scans import LoadScand, ResampleSlicesd, labels, reading
from scripts.scans.formats.nifti import itk_affine, save_nifti
from scripts.scans.formats.opened import make_header
from scripts.scans.grid import grid_difference, grid_of

from ..helpers import ACDC, needs_data, refused, save, voxels
from ..phantoms import phantom

ORIENTATIONS = [
    np.stack([order, signs], axis=1) for order in itertools.permutations(range(3)) for signs in ([1, 1, 1], [-1, 1, -1])
]


def read_scan(path):
    scan = reading.read_scan(path)
    return scan.voxels, scan.grid


def read_label(path, grid, label_order="RV,MYO,LV"):
    return labels.read_label(path, grid, label_order)[0]


def oblique(seed, spacing=(1.5, 2.0, 8.0)):
    return nib.affines.from_matvec(Rotation.random(rng=seed).as_matrix() * spacing, [10, -20, 30])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(24, 20, 5), (24, 20, 1), (24, 20, 5, 3), (24, 20, 1, 7)])
def test_one_scan_gives_one_stack_however_it_is_saved(tmp_path, seed, shape):
    array = np.random.default_rng(seed).random(shape, dtype=np.float32)
    original = nib.Nifti1Image(array, oblique(seed))
    stack, grid = read_scan(save(tmp_path / "scan.nii", array, original.affine))
    assert stack.shape[:2] == ((*shape, 1)[3], shape[2])
    for orientation in ORIENTATIONS:
        turned = original.as_reoriented(orientation)
        nib.save(turned, tmp_path / "turned.nii")
        other, other_grid = read_scan(tmp_path / "turned.nii")
        np.testing.assert_array_equal(other, stack)
        np.testing.assert_array_equal(other_grid.to_file(other), turned.dataobj)
        assert other_grid.spacing_mm == pytest.approx(grid.spacing_mm)


@pytest.mark.parametrize("affine", [oblique(1), np.diag([1.5, 2, 8, 1])])
def test_a_label_saved_another_way_lies_on_its_scan(tmp_path, affine):
    label = np.random.default_rng(0).integers(0, 4, (24, 24, 5), dtype=np.uint8)
    stack, grid = read_scan(save(tmp_path / "scan.nii", label.astype(np.float32), affine))
    ways = [nib.Nifti1Image(label, affine).as_reoriented(orientation) for orientation in ORIENTATIONS]
    for way in (*ways, nib.Nifti1Image(label.astype(np.float32), np.eye(4))):
        nib.save(way, tmp_path / "label.nii")
        np.testing.assert_array_equal(read_label(tmp_path / "label.nii", grid), stack)


def test_a_label_on_other_axes_is_refused(tmp_path):
    label = np.random.default_rng(0).integers(0, 4, (24, 24, 5), dtype=np.uint8)
    grid = read_scan(save(tmp_path / "scan.nii", label, oblique(1)))[1]
    with refused("label.nii", "does not lie on its scan"):
        read_label(save(tmp_path / "label.nii", label, oblique(2)), grid)


def with_header(path, sform, pixdim, unit="unknown", array=None):
    array = np.random.default_rng(0).random((40, 30, 4)) if array is None else array
    header = nib.Nifti1Header()
    header.set_data_shape(array.shape)
    header.set_sform(np.diag([*sform, 1]), code=2)
    header["pixdim"][1:4] = pixdim
    header.set_xyzt_units(unit)
    nib.save(nib.Nifti1Image(array, None, header), path)
    return path


@pytest.mark.parametrize(
    ("sform", "pixdim", "unit", "expected"),
    [
        ((-1, -1, 1), (1.5, 2, 10), "unknown", (10, 2, 1.5)),  # ACDC
        ((1.5, 2, 10), (1, 1, 1), "mm", (10, 2, 1.5)),
        ((0.0015, 0.002, 0.01), (0.0015, 0.002, 0.01), "meter", (10, 2, 1.5)),
        ((1, 1, 1), (1, 1, 1), "unknown", None),
    ],
)
def test_voxel_size_and_the_saved_header(tmp_path, sform, pixdim, unit, expected):
    stack, grid = read_scan(with_header(tmp_path / "scan.nii.gz", sform, pixdim, unit))
    assert grid.spacing_mm == (expected and pytest.approx(expected))
    save_nifti(tmp_path / "mask.nii.gz", grid.to_file((stack > 0.5).astype(np.uint8)), grid)
    scan, mask = nib.load(tmp_path / "scan.nii.gz"), nib.load(tmp_path / "mask.nii.gz")
    for field in ("dim", "pixdim", "srow_x", "srow_y", "srow_z", "sform_code", "qform_code", "xyzt_units"):
        np.testing.assert_array_equal(mask.header[field], scan.header[field])
    np.testing.assert_array_equal(mask.dataobj, scan.get_fdata() > 0.5)


def header_of(affine, pixdim=None, shape=(24, 20, 5)):
    header = nib.Nifti1Image(np.zeros(shape, np.uint8), affine).header
    if pixdim:
        header["pixdim"][1:4] = pixdim
    return header


@pytest.mark.parametrize("degrees", [5, 30])
@pytest.mark.parametrize("axes", [(0, 2), (1, 2), (0, 1), (1, 0)])
@pytest.mark.parametrize("pixdim", ["lengths", "true sizes", "true sizes alone"])
def test_shear_changes_no_volume(pixdim, axes, degrees):
    shear, sizes = np.eye(4), (1.5, 1.5, 8.0)
    shear[axes] = np.tan(np.radians(degrees))
    affine = oblique(0, (1, 1, 1)) @ shear @ np.diag([1, 1, 1, 1] if "alone" in pixdim else [*sizes, 1])
    grid = grid_of(header_of(affine, None if pixdim == "lengths" else sizes))
    assert grid.spacing_mm == pytest.approx(sizes[::-1], rel=1e-3)
    assert abs(np.linalg.det(grid.affine_mm)) == pytest.approx(math.prod(sizes), rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_any_affine_gives_its_determinant_as_the_volume(seed):
    affine = oblique(seed)
    affine[:3, :3] += np.random.default_rng(seed).normal(0, 0.3, (3, 3))
    assert math.prod(grid_of(header_of(affine)).spacing_mm) == pytest.approx(abs(np.linalg.det(affine)), rel=1e-4)


def test_a_signature_tells_grids_apart_but_not_ways_of_saving(tmp_path):
    def signature(header):
        return json.loads(json.dumps(grid_of(header).signature))

    image = nib.Nifti1Image(np.zeros((24, 20, 5), np.uint8), oblique(0))
    own = signature(image.header)
    nib.save(image, tmp_path / "a.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii"), tmp_path / "itk.nii")
    same = [nib.load(tmp_path / "itk.nii"), *map(image.as_reoriented, ORIENTATIONS)]
    acdc = header_of(np.diag([-1, -1, 1, 1]), (1.5, 1.5, 8))
    assert [grid_difference(own, signature(other.header)) for other in same] == [None] * len(same)
    assert grid_difference(own, signature(header_of(oblique(0), shape=(24, 20, 5, 3)))) is None
    assert grid_difference(signature(acdc), signature(header_of(np.diag([1.5, 1.5, 8, 1]) + np.eye(4, k=3)))) is None
    tilted = nib.affines.from_matvec(Rotation.from_euler("x", 4, degrees=True).as_matrix()) @ oblique(0)
    others = {
        "shape": header_of(oblique(0), shape=(24, 20, 6)),
        "voxel size": header_of(oblique(0, (1.5, 2, 10))),
        "orientation": header_of(tilted),
        "position": header_of(oblique(0) + 8 * np.eye(4, k=3)),
    }
    assert [grid_difference(own, signature(header)) for header in others.values()] == list(others)
    assert not any(grid_of(header).same_as(grid_of(image.header)) for header in others.values())


def test_origins_on_either_side_of_a_rounding_are_one_grid():
    first, second = (nib.affines.from_matvec(oblique(0)[:3, :3], [x, 0, 0]) for x in (10.49999, 10.50001))
    assert grid_of(header_of(first)).same_as(grid_of(header_of(second)))


@pytest.mark.parametrize(("frames", "step_ms", "share"), [(20, 40, 1), (3, 40, 0.15), (5, 160, 1), (20, 1, None)])
def test_a_nifti_cine_says_how_much_of_its_beat_it_holds(tmp_path, frames, step_ms, share):
    image = nib.Nifti1Image(np.random.default_rng(0).random((24, 20, 3, frames)), oblique(0))
    image.header["pixdim"][4] = step_ms
    image.header.set_xyzt_units("mm", "msec")
    nib.save(image, tmp_path / "cine.nii")
    (tmp_path / "Info.cfg").write_text("HeartRate: 75")
    assert reading.read_scan(tmp_path / "cine.nii").facts.get("beat_share") == share


def test_two_voxel_sizes_are_not_guessed_between(tmp_path):
    with refused("scan.nii", "two voxel sizes", "1.5 x 2 x 10"):
        read_scan(with_header(tmp_path / "scan.nii", (3, 3, 5), (1.5, 2, 10)))


@pytest.mark.parametrize("settings", [{"pixel_mm": 1.25}, {"pixel_mm": 2.5}, {"pixel_mm": None, "resize": 256}])
def test_resampling_there_and_back_keeps_the_mask_in_place(tmp_path, settings):
    image, label = phantom(3)
    case = LoadScand()({"image": save(tmp_path / "a.nii", image), "label": save(tmp_path / "a_gt.nii", label)})
    there = ResampleSlicesd(**settings, label=True)(case)
    if settings["pixel_mm"]:
        assert (there["label"] == 3).sum() * settings["pixel_mm"] ** 2 == pytest.approx(
            (label == 3).sum() * 4, rel=0.02
        )
    one_hot = torch.nn.functional.one_hot(there["label"].long(), 4).movedim(-1, 0).float()
    back = case["scan"].grid.to_file(
        Crop.of_whole(one_hot).resized(case["scan"].grid.shape[2:]).whole().argmax(0).numpy()
    )
    assert (back == label)[label > 0].mean() > 0.93
    assert np.argwhere(back > 0).mean(0) == pytest.approx(np.argwhere(label > 0).mean(0), abs=0.1)


def test_a_cine_teaches_only_its_labelled_frames(tmp_path):
    image, label = phantom(1)
    drawn = np.zeros((*label.shape, 8), dtype=np.uint8)
    drawn[..., 0] = drawn[..., 5] = label
    case = {"image": save(tmp_path / "a.nii", np.stack([image] * 8, -1))}
    assert LoadScand()(case | {"label": save(tmp_path / "a_gt.nii", drawn)})["scan"].frames == (0, 5)
    assert LoadScand(max_frames=4)(case)["scan"].frames == (0, 2, 4, 6)


@needs_data
def test_acdc_frames_are_those_of_the_cine():
    folder = ACDC / "patient090"
    cine, grid = read_scan(folder / "patient090_4d.nii.gz")
    assert grid.spacing_mm == pytest.approx((10, 1.78571, 1.78571))
    np.testing.assert_array_equal(grid.to_file(cine)[..., 3], voxels(folder / "patient090_frame04.nii.gz"))


@pytest.mark.parametrize(("qform", "sform", "unit"), list(itertools.product((0, 1, 2), (0, 1, 2), ("mm", "meter"))))
def test_monai_label_is_given_itks_affine(tmp_path, qform, sform, unit):
    image = nib.Nifti1Image(np.zeros((20, 18, 4), np.int16), None)
    image.set_qform(oblique(0), qform)
    image.set_sform(oblique(1) + np.eye(4, k=3), sform)
    image.header.set_xyzt_units(unit)
    nib.save(image, tmp_path / "scan.nii")
    theirs = sitk.ReadImage(tmp_path / "scan.nii")
    affine = itk_affine(nib.load(tmp_path / "scan.nii").header)
    for index in ((0, 0, 0), (19, 3, 1), (2, 17, 3)):
        ours = nib.affines.apply_affine(affine, index) * [-1, -1, 1]
        assert ours == pytest.approx(theirs.TransformIndexToPhysicalPoint(index), rel=1e-4, abs=1e-3)


def test_a_stack_that_leans_is_not_taken_for_a_tilted_one():
    affine = np.diag([2.0, 2, 10, 1])
    affine[0, 2] = 6
    assert grid_of(make_header((32, 32, 8), "f4", affine)).superior is None
