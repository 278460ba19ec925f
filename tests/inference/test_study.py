"""From a folder of scans to the table: other ways of saving, bad files, reruns and corrections."""

import shutil
import sys

import nibabel as nib
import nrrd
import numpy as np
import pytest

from scripts.bundle.workflows import run_config
from scripts.cli import main

from ..fixed import segment_fixed
from ..helpers import CONFIGS, dice, flags, refused, save, segment, shell, table, torchrun, voxels
from ..phantoms import phantom
from ..scans import dicoms
from ..scans.test_formats import AFFINE, SPACE, write_bad_files


def measure(folder, **overrides):
    run_config("measuring", ["measure"], {"dataset_dir": str(folder)} | overrides)
    return table(overrides.get("output_dir", folder))


def test_the_same_scan_saved_another_way_gives_the_same_mask(trained, tmp_path):
    image, scans = phantom(30)[0], tmp_path / "in"
    ways = {
        "plain": image,
        "float": image / 977.0,
        "offset": (image * 3 - 900).astype(np.int32),
        "cine": np.stack([image] * 2, -1),
    }
    ways["holes"] = np.where(image == image.min(), np.nan, image)
    for name, array in ways.items():
        save(scans / f"{name}_scan.nii.gz", array, AFFINE)
    scaled = nib.Nifti1Image(image.astype(float), AFFINE, dtype=np.uint8)
    nib.save(scaled, scans / "bytes_scan.NII")
    nrrd.write(str(scans / "nrrd_scan.nrrd"), image, SPACE)
    save(scans / "slice.nii", image[..., 2], AFFINE)
    out = segment(scans, tmp_path / "out", trained)
    plain = voxels(out / "plain_scan_seg.nii.gz")
    for name in (*ways, "bytes", "nrrd"):
        mask = voxels(out / f"{name}_scan_seg.nii.gz")
        assert dice(mask[..., 1] if name == "cine" else mask, plain) >= 0.97
    assert dice(voxels(out / "slice_seg.nii.gz"), plain[..., 2]) > 0.8
    assert "one slice only" in table(out)["slice"]["notes"]


@pytest.mark.parametrize(("scale", "stored"), [(1, "int16"), (0.5, "float32"), (1000, "float32")])
def test_a_scans_copy_loses_nothing(tmp_path, scale, stored):
    image = phantom(31)[0].astype(np.float32) * scale
    main(["share", str(segment_fixed(save(tmp_path / "a.nii", image), tmp_path / "out")), str(tmp_path / "copy")])
    [copy] = tmp_path.glob("copy/*_image.nii.gz")
    assert nib.load(copy).get_data_dtype() == stored
    np.testing.assert_array_equal(voxels(copy), image)


def test_a_dicom_cine_gives_its_ejection_fraction(trained, tmp_path):
    images, labels = zip(*(phantom(31, contraction) for contraction in (0.3, 0, 0.5, 1, 0.7)), strict=True)
    dicoms.write(tmp_path / "in" / "case 7", dicoms.cine(np.stack([image.T for image in images]), HeartRate=70))
    out = segment(tmp_path / "in", tmp_path / "out", trained)
    row = table(out)["case 7"]
    edv, esv = ((labels[n] == 3).sum() * 2 * 1.8 * 10 / 1000 for n in (1, 3))
    assert (row["ed_frame"], row["es_frame"]) == ("2", "4")
    assert float(row["lv_edv_ml"]) == pytest.approx(edv, rel=0.15)
    assert float(row["lv_ef_percent"]) == pytest.approx(100 - 100 * esv / edv, abs=8)
    assert float(row["lv_co_l_min"]) == pytest.approx(float(row["lv_sv_ml"]) * 0.07, abs=0.01)
    np.testing.assert_array_equal(voxels(out / "case 7_image.nii.gz"), np.stack(images, -1))
    assert not [path for path in out.rglob("*.*") if b"Hidden" in path.read_bytes()]
    assert measure(out) == {"case 7": row}


def test_a_blank_slice_is_flagged_and_does_not_halve_the_heart(trained, tmp_path):
    image = phantom(30)[0]
    image[..., 3] = 0
    out = segment(save(tmp_path / "gap.nii", image), tmp_path / "out", trained)
    assert (voxels(out / "gap_seg.nii.gz") == 3).any(axis=(0, 1)).tolist() == [True, True, True, False, True, True]
    assert "slice 4 is blank" in table(out)["gap"]["flags"]


def test_blank_ends_and_distant_slices_are_flagged_by_the_files_own_numbers(trained, tmp_path):
    image = np.pad(phantom(30)[0], [(0, 0), (0, 0), (1, 0)])
    save(tmp_path / "in" / "first.nii", image)
    save(tmp_path / "in" / "last.nii", image[..., ::-1], np.diag([2.0, 2.0, -10.0, 1.0]))
    save(tmp_path / "in" / "apart.nii", image[..., 1::2], np.diag([2.0, 2.0, 20.0, 1.0]))
    found = table(segment(tmp_path / "in", tmp_path / "out", trained))
    assert "blank first slice: slice 1 is blank" in found["first"]["flags"]
    assert "blank last slice: slice 7 is blank" in found["last"]["flags"]
    assert ["slices far apart: 20 mm" in found[name]["flags"] for name in ("apart", "first")] == [True, False]


def test_bad_files_are_named_and_good_ones_done_under_a_memory_cap(phantoms, trained, tmp_path):
    scans = shutil.copytree(phantoms / "phantom006", tmp_path / "in" / "phantom006").parent
    causes = write_bad_files(scans)
    command = [
        sys.executable,
        "-m",
        "scripts",
        "segment",
        scans,
        *flags({"output_dir": tmp_path / "out", "checkpoint": trained, "device": "cpu"}),
    ]
    result = shell(["sh", "-c", 'ulimit -d 3000000 && exec "$@"', "sh", *command])
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert table(tmp_path / "out")["phantom006"]["lv_ef_percent"]
    assert "oversize" in table(tmp_path / "out")["huge"]["flags"]
    for text in (result.stderr, (tmp_path / "out" / "report.html").read_text()):
        assert [name for name, cause in causes.items() if f"{scans / name}." not in text or cause not in text] == []


def test_a_rerun_skips_what_is_finished(phantoms, trained, tmp_path):
    scans, out = tmp_path / "in", tmp_path / "in" / "out"
    shutil.copytree(phantoms / "phantom006", scans / "phantom006")

    def written(**settings):
        before = {path: path.stat().st_mtime_ns for path in out.rglob("*_seg.nii.gz")}
        segment(scans, out, trained, **settings)
        return sum(before.get(path) != path.stat().st_mtime_ns for path in out.rglob("*_seg.nii.gz"))

    assert [written(), written()] == [2, 0]
    shutil.copytree(phantoms / "phantom007", scans / "phantom007")
    save(scans / "phantom006" / "phantom006_frame01.nii.gz", phantom(9)[0])
    assert [written(), written(views=2)] == [4, 4]  # a changed frame changes its subject's other one too
    assert sorted(table(out)) == ["phantom006", "phantom007"]


def test_corrected_masks_are_measured_and_never_lost(phantoms, trained, tmp_path):
    for name in ("phantom001", "phantom002"):
        shutil.copytree(phantoms / name, tmp_path / "in" / name)
    phantoms = tmp_path / "in"
    out = segment(phantoms, tmp_path / "out", trained)
    before = table(out)
    for frame in ("01", "08"):
        mask = out / "phantom001" / f"phantom001_frame{frame}_seg.nii.gz"
        shutil.copy(phantoms / "phantom001" / f"phantom001_frame{frame}_gt.nii.gz", mask)
    after = measure(out)
    corrected = after.pop("phantom001")
    assert float(corrected["lv_esv_ml"]) == pytest.approx((voxels(mask) == 3).sum() * 0.04, abs=0.01)
    assert (corrected["lv_esv_ml_low"], corrected["doubt"]) == ("", "")
    assert corrected["notes"] == "anterior cannot be told from inferior: the segments may be mirrored about the septum"
    # The phantom's own LV is stout, and its ventricles do not pump the same.
    kinds = [flag.partition(":")[0] for flag in corrected["flags"].split("; ")]
    assert kinds == ["the stack misses the base", "stroke volumes far apart"]
    assert after == {subject: row for subject, row in before.items() if subject != "phantom001"}
    assert "LV in slice 1-6 of frame 8" in corrected["edited"]
    assert table(segment(phantoms, out, trained))["phantom001"] == corrected
    drawn = mask.read_bytes()
    segment(phantoms / "phantom001", out / "phantom001", trained, views=2)
    assert mask.read_bytes() == drawn
    segment(save(tmp_path / "new" / "phantom001_frame08.nii.gz", phantom(9)[0]), out / "phantom001", trained)
    assert mask.read_bytes() == drawn  # another scan of that name does not take its place


def test_a_corrected_mask_of_a_scan_that_has_changed_is_put_aside(trained, tmp_path):
    out = segment(save(tmp_path / "a.nii.gz", phantom(2)[0]), tmp_path / "out", trained)
    drawn = save(out / "a_seg.nii.gz", phantom(2)[1]).read_bytes()
    segment(save(tmp_path / "a.nii.gz", phantom(9)[0]), out, trained)
    assert [path.read_bytes() for path in out.glob(".replaced/*/a_seg.nii.gz")] == [drawn]
    assert table(out)["a"]["edited"] == ""


def test_a_measured_mask_of_the_users_own_is_kept(trained, tmp_path):
    image, label = phantom(2)
    drawn = save(tmp_path / "out" / "a_seg.nii.gz", label).read_bytes()
    measure(tmp_path / "out")
    out = segment(save(tmp_path / "a.nii.gz", image), tmp_path / "out", trained)
    assert (out / "a_seg.nii.gz").read_bytes() == drawn
    assert len(table(out)) == 2


def test_labels_alone_can_be_measured(phantoms, tmp_path):
    edv, esv = ((phantom(2, contraction)[1] == 3).sum() * 0.04 for contraction in (0, 1))
    row = measure(phantoms, output_dir=str(tmp_path / "with scans"))["phantom002"]
    assert float(row["lv_ef_percent"]) == pytest.approx(100 - 100 * esv / edv, abs=0.01)
    save(tmp_path / "masks" / "=x.nii", (4 - phantom(2)[1]) % 4)
    [(subject, row)] = measure(tmp_path / "masks", label_order="LV,MYO,RV").items()
    assert (subject, float(row["lv_edv_ml"]), row["lv_ef_percent"]) == ("'=x", pytest.approx(edv), "")
    with refused("no such folder"):
        measure(tmp_path / "gone")


def test_two_processes_share_the_scans_and_write_one_table(phantoms, trained, tmp_path):
    settings = {
        "dataset_dir": phantoms,
        "output_dir": tmp_path / "two",
        "checkpoint": trained,
        "precision": "fp32",
        "device": "cpu",
    }
    result = shell([*torchrun(), "inference", "--config_file", CONFIGS / "inference.json", *flags(settings)])
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("7 subjects") == 1
    assert table(tmp_path / "two") == table(segment(phantoms, tmp_path / "one", trained, device="cpu"))
