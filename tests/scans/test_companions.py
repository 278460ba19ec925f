"""Files that belong together, and files that hold more than one stack."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from scripts.core.flags import Kind
from scripts.scans import split_scans
from scripts.scans.layouts import find_scans, survey
from scripts.scans.reading import read_scan

from ..helpers import ACDC, needs_data, refused, save


def beating(seed, frames=10):
    """(x, y, slices, frames): slices change by about half from one to the next, and frames by far less."""
    rng = np.random.default_rng(seed)
    body, motion = (ndimage.gaussian_filter(rng.normal(size=(40, 36, 8)), (1, 1, 1), mode="wrap") for _ in range(2))
    return 5 + body[..., None] + 0.15 * motion[..., None] * np.sin(np.linspace(0, 6, frames))


CINE = beating(0)
PHASE = np.random.default_rng(0).uniform(-3, 3, CINE.shape)


def kinds(path):
    return [flag.kind for flag in read_scan(path).flags]


STACKS = {
    "each slice's frames": (CINE.reshape(40, 36, -1), "8 runs of 10"),
    "each frame's slices": (CINE.reshape(40, 36, -1, order="F"), "repeat every 8"),
    "ED and then ES": (np.dstack([CINE[..., 0], CINE[..., 3]]), "repeat every 8"),
    "magnitude and phase in turn": (np.stack([CINE, PHASE], 3)[..., 0].reshape(40, 36, -1), "another contrast"),
    "magnitude and then phase": (np.dstack([CINE[..., 0], PHASE[..., 0]]), "another contrast"),
    "time as the third axis": (CINE.swapaxes(2, 3), "third axis"),
    "phase after the frames": (np.concatenate([CINE, PHASE], 3), "contrast"),
    "phase as a frame": (np.stack([CINE[..., 0], PHASE[..., 0]], 3), "contrast"),
    "echoes as frames": (CINE[..., :1] * [1, 0.7, 0.5], "contrast"),
}


@pytest.mark.parametrize(("voxels", "cause"), STACKS.values(), ids=STACKS)
def test_a_file_of_several_stacks_is_flagged_with_the_cause(tmp_path, voxels, cause):
    [flag] = read_scan(save(tmp_path / "a.nii", voxels)).flags
    assert flag.kind == Kind.SEVERAL_STACKS and cause in str(flag)


def test_frames_along_slices_that_are_finer_than_the_pixels(tmp_path):
    affine = np.array([[0, 0, 0.4, 0], [2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1]])
    assert kinds(save(tmp_path / "a.nii", CINE.reshape(40, 36, -1), affine)) == [Kind.SEVERAL_STACKS]


@pytest.mark.parametrize("seed", range(5))
def test_a_stack_or_a_cine_is_not(tmp_path, seed):
    cine = beating(seed)
    assert [kinds(save(tmp_path / "a.nii", voxels)) for voxels in (cine, cine[..., 0], cine[..., [0, 3]])] == [[]] * 3


@needs_data
def test_a_real_cine_is_flagged_only_when_it_is_flattened(tmp_path):
    path = ACDC / "patient090" / "patient090_4d.nii.gz"
    cine = nib.load(path).get_fdata(dtype="f4")[::2, ::2, :, ::4]
    flat = (save(tmp_path / f"{order}.nii", cine.reshape(*cine.shape[:2], -1, order=order)) for order in "CF")
    assert [kinds(own) for own in (path, *flat)] == [[], [Kind.SEVERAL_STACKS], [Kind.SEVERAL_STACKS]]


def test_a_second_channel_is_no_patient(tmp_path, said):
    for case in range(5):
        for channel in range(2):
            save(tmp_path / "imagesTr" / f"case{case}_000{channel}.nii", beating(case, 1) ** (channel + 1))
        save(tmp_path / "labelsTr" / f"case{case}.nii", np.zeros((40, 36, 8), "u1"))
    split = split_scans(tmp_path)
    assert [len(part) for part in (split.labeled, split.validation, split.unlabeled)] == [4, 1, 0]
    assert "case4_0001.nii: another channel of case4_0000.nii" in said.text


@pytest.mark.parametrize(
    "names",
    [
        ("sax", "sax_ph"),
        ("sax_e1", "sax_e2", "sax_e1_ph"),
        ("ann_part-mag_cine", "ann_part-phase_cine"),
        ("ann_echo-1", "ann_echo-2", "ann_echo-1_real"),
    ],
)
def test_only_the_first_echos_magnitude_is_a_scan(tmp_path, said, names):
    paths = [save(tmp_path / f"{name}.nii", beating(seed, 1)) for seed, name in enumerate(names)]
    assert [entry["image"] for entry in find_scans(tmp_path)] == [str(paths[0])]
    assert all(f"{path}: another echo or component" in said.text for path in paths[1:])
    assert len(find_scans(paths)) == len(paths)


def causes(folder):
    entries = survey(folder).entries
    return len({entry["patient"] for entry in entries}), [str(flag) for x in entries for flag in x.get("flags", ())]


@pytest.mark.parametrize("pattern", ["ann_t{}", "vol{:04}", "ann_phase_{:02}", "{}", "ann/phase{}/image"])
def test_a_file_for_each_frame(tmp_path, pattern):
    for frame in range(10):
        save(tmp_path / f"{pattern.format(frame)}.nii", CINE[..., frame])
    save(tmp_path / "bob.nii", beating(1, 1))
    patients, flags = causes(tmp_path)
    assert (patients, len(flags)) == (2, 10) and "10 files that seem to be frames" in flags[0]


@pytest.mark.parametrize("other", ["ann_normalised", "ann (1)", "ann - Copy"])
def test_two_versions_of_one_scan(tmp_path, other):
    save(tmp_path / "ann.nii", CINE)
    save(tmp_path / f"{other}.nii", CINE / CINE.max())
    patients, flags = causes(tmp_path)
    assert (patients, len(flags)) == (1, 2) and "versions of one scan" in flags[0]


@pytest.mark.parametrize(("pattern", "step_mm"), [("ann_slice{}", 0), ("cine_{}", 8), ("ann/series{}/cine", 8)])
def test_a_file_for_each_slice(tmp_path, pattern, step_mm):
    for z in range(8):
        affine = nib.affines.from_matvec(np.diag([2, 2, 8]), [0, 0, step_mm * (z + 1)])
        save(tmp_path / f"{pattern.format(z + 5)}.nii", CINE[:, :, z : z + 1], affine)
    patients, flags = causes(tmp_path)
    assert (patients, len(flags)) == (1, 8) and "slices of one stack" in flags[0]


@pytest.mark.parametrize("pattern", ["scan_{}", "case_{:04}", "{}"])
def test_patients_on_one_grid_stay_apart(tmp_path, pattern):
    for seed in range(3):
        save(tmp_path / f"{pattern.format(seed)}.nii", beating(seed, 1))
    assert causes(tmp_path) == (3, [])


def test_visits_and_phases_are_read_as_that(tmp_path):
    for frame, name in enumerate(("ann_visit1", "ann_visit2", "bob_diastole", "bob_end_systole")):
        save(tmp_path / f"{name}.nii", CINE[..., frame])
    assert causes(tmp_path) == (2, [])
    assert [entry["subject"] for entry in survey(tmp_path).entries] == ["ann_visit1", "ann_visit2", "bob", "bob"]


@pytest.mark.parametrize(("name", "frames"), [("a.mha", 1), ("a.mhd", 1), ("a.mha", 10)])
def test_a_metaimage_reads_as_its_nifti(tmp_path, said, name, frames):
    affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.4, 0.3, 0.2) * [1.5, 2, 8], [10, -20, 30])
    expected = read_scan(save(tmp_path / "a.nii", CINE[..., :frames].squeeze(), affine))
    (tmp_path / "itk").mkdir()
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii"), tmp_path / "itk" / name, useCompression=True)
    [entry] = find_scans(tmp_path / "itk")
    scan = read_scan(tmp_path / "itk" / name)
    assert (entry["subject"], scan.digest, said.text) == ("a", expected.digest, "")
    np.testing.assert_allclose(scan.grid.affine_mm, affine, atol=1e-4)


@pytest.mark.parametrize(("length", "cause"), [(20, "not a MetaImage"), (2000, "cut short or damaged")])
def test_a_damaged_metaimage(tmp_path, length, cause):
    sitk.WriteImage(sitk.GetImageFromArray(CINE[..., 0].T), path := tmp_path / "a.mha")
    path.write_bytes(path.read_bytes()[:length])
    with refused("a.mha", cause):
        read_scan(path)
