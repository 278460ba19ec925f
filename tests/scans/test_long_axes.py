"""Long-axis views: whose they are, their names, and that they are never stacks."""

import logging
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine

from scripts.cli import main
from scripts.scans.check import check_scans
from scripts.scans.layouts import find_scans
from scripts.scans.splits import split_scans
from scripts.study import Study
from scripts.study.long_axes import read_long_axes

from ..helpers import refused, save
from ..measures import bullets
from ..measures.bullets import beat, pose, segmented, view_affine, write_stack, write_view
from .dicoms import image, write

PLACED = pose(3)


def layout(folder, stacks, views):
    """Each subject's views, and the faults. Stacks and views are blank but for their geometry."""
    for names, shape, affine in ((stacks, (56, 56, 13), bullets.STACK), (views, (64, 48, 1), view_affine(0))):
        for name in names.split():
            save(folder / f"{name}.nii", np.zeros(shape, np.uint8), PLACED @ affine)
    split, found = split_scans(folder), {}
    assert not split.faults
    for entry in (*split.labeled, *split.unlabeled):
        found[entry["subject"]] = found.get(entry["subject"], []) + [Path(x).stem for x in entry.get("long_axes", ())]
    return {subject: " ".join(own) for subject, own in found.items()}


@pytest.mark.parametrize(
    ("stacks", "views", "expected"),
    [
        (
            "001/001_SA_ED 001/001_SA_ED_gt 001/001_SA_ES",
            "001/001_LA_CINE 001/001_LA_ED 001/001_LA_ED_gt",
            {"001": "001_LA_CINE 001_LA_ED"},
        ),
        ("001_SA_CINE 002_SA_CINE", "001_LA_CINE 003_LA_CINE", {"001": "001_LA_CINE", "002": ""}),
        ("7/sa 8/sa", "7/la_2ch 7/la_4ch 7/seg_la_4ch 7/label_la_4ch 8/la_3ch", {"7": "la_2ch la_4ch", "8": "la_3ch"}),
        ("SA/ann SA/bob", "LA/bob", {"ann": "", "bob": "bob"}),
        ("ann/short_axis", "ann/Four-Chamber ann/HLA", {"ann": "Four-Chamber HLA"}),
        ("ann/cine_trufi_SAX_7", "ann/cine_trufi_4CH_14", {"ann": "cine_trufi_4CH_14"}),
        ("ann/first", "ann/second", {"ann": "second"}),  # by geometry alone
        ("p1 p10", "p1_extra p10_2ch", {"p1": "p1_extra", "p10": "p10_2ch"}),
        ("ann_sa", "bob_4ch", {"ann": ""}),
        ("la_003 la_004", "", {"la_003": "", "la_004": ""}),  # the Decathlon's left atria
    ],
)
def test_whose_views_they_are(tmp_path, stacks, views, expected):
    assert layout(tmp_path, stacks, views) == expected


def test_views_alone_are_scans_only_if_named_or_labelled(tmp_path):
    with refused("only long-axis views"):
        layout(tmp_path, "", "ann/la_4ch")
    assert len(find_scans(tmp_path / "ann" / "la_4ch.nii")) == 1
    assert layout(tmp_path, "", "bob/la_4ch bob/la_4ch_gt") == {"ann": "", "bob": ""}


def test_check_names_a_damaged_view_and_segment_goes_on(tmp_path, caplog):
    write_stack(tmp_path / "ann" / "sa.nii", PLACED, [0])
    view = write_view(tmp_path / "ann" / "la_4ch.nii", PLACED, beat(4), 0)
    view.write_bytes(view.read_bytes()[:2000])
    with refused("la_4ch.nii", "cut short"):
        check_scans(tmp_path / "ann", None, None, "RV,MYO,LV")
    [row] = segmented(tmp_path / "ann", tmp_path / "out")[0].subjects().rows
    assert row["long_axis_views"] == [] and "a long-axis view is left out" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_views_are_named_by_their_planes_and_lie_on_the_mask(tmp_path, seed):
    placed, planes = pose(seed), {"la_2ch": (15, 0), "la_3ch": (85, 0), "la_4ch": (135, 0), "la": (90, 50)}
    write_stack(tmp_path / "ann" / "sa.nii", placed, beat(2), seed)
    for name, plane in planes.items():
        write_view(tmp_path / "ann" / f"{name}.nii", placed, beat(4), *plane)
    folder, _ = segmented(tmp_path / "ann", tmp_path / "out")
    [record] = [result.record for result in folder.results()]
    assert [view.name for view in record.long_axes] == ["2ch", "3ch", "4ch", "other"]
    views = zip(read_long_axes(folder, record), (85, 135, 15, 90), strict=True)
    for (view, pixels), degrees in views:
        to_heart = np.linalg.inv(placed) @ view.affine
        assert abs(to_heart[:3, 0] @ view_affine(degrees)[:3, 2]) == pytest.approx(6, abs=1e-3)
        assert view.frames_for(record) == [0, 2]
        assert (pixels[2] // 100 != bullets.labels(to_heart, (1, *view.shape[1:]), 1)[0]).mean() < 0.005


def test_files_of_single_frames_say_which_frames_of_the_view_are_ed_and_es(tmp_path):
    squeezes = [0.3, 0, 0.2, 0.5, 0.7, 1]
    for phase, squeeze in (("ED", 0), ("ES", 1)):
        write_stack(tmp_path / "001" / f"001_SA_{phase}.nii", PLACED, [squeeze])
        write_view(tmp_path / "001" / f"001_LA_{phase}.nii", PLACED, [squeeze], 0)
    for frames in ([[0], [1]], [[1], [5]]):
        records = [result.record for result in segmented(tmp_path / "001", tmp_path / "out")[0].results()]
        [view] = [view for record in records for view in record.long_axes]
        assert [view.frames_for(record) for record in records] == frames
        write_view(tmp_path / "001" / "001_LA_CINE.nii", PLACED, squeezes, 0)


def test_a_rerun_adds_views_and_keeps_edits(tmp_path):
    scans, out = tmp_path / "ann", tmp_path / "out"
    stack = write_stack(scans / "sa.nii", PLACED, beat(2))
    folder, _ = segmented(scans, out)
    with folder.editing("ann") as editor:
        editor.remove("LV", [6], None)
    [edited] = folder.subjects().rows
    write_view(scans / "la_4ch.nii", PLACED, beat(2), 0)
    assert segmented(scans, out)[0].subjects().rows == [edited | {"long_axis_views": ["4ch"]}]
    shutil.move(scans, scans := tmp_path / "moved" / "ann")
    assert segmented(scans, out)[1] == segmented(scans / stack.name, out)[1] == 0
    (out / "sa_long_axes.npz").unlink()
    [subject] = segmented(scans, out)[0].subjects().by_name.values()
    assert subject.row["edited"] and len(read_long_axes(folder, subject.records[0])) == 1


def test_measuring_masks_into_another_folder_keeps_the_views(tmp_path):
    stack = write_stack(tmp_path / "ann" / "sa.nii", PLACED, beat(2))
    image = nib.load(stack)
    save(tmp_path / "ann" / "label_sa.nii", (image.get_fdata() // 100).clip(0, 3).astype(np.uint8), image.affine)
    write_view(tmp_path / "ann" / "la_4ch.nii", PLACED, beat(2), 0).chmod(0o600)
    segmented(tmp_path / "ann", tmp_path / "segmented")
    for masks in ("ann", "segmented"):
        main(["measure", str(tmp_path / masks), "--output_dir", str(out := tmp_path / f"of_{masks}")])
        [record] = (result.record for result in Study(out).results())
        assert ([view.name for view in record.long_axes], len(read_long_axes(Study(out), record))) == (["4ch"], 1)
        assert not out.stat().st_mode & 0o077


def test_a_view_that_was_once_a_subject_is_put_aside(tmp_path, monkeypatch):
    write_stack(tmp_path / "001" / "001_SA_CINE.nii", PLACED, beat(2))
    write_view(tmp_path / "001" / "001_LA_CINE.nii", PLACED, beat(2), 0)
    with monkeypatch.context() as earlier:
        earlier.setattr("scripts.scans.layouts.find_long_axes", lambda *_: {})
        assert len(segmented(tmp_path / "001", tmp_path / "out")[0].subjects().rows) == 2
    [row] = segmented(tmp_path / "001", tmp_path / "out")[0].subjects().rows
    assert row["long_axis_views"] == ["4ch"] and list((tmp_path / "out" / ".replaced").rglob("001_LA_CINE_seg.nii.gz"))


def dicom_cine(affine, shape, series, **tags):
    voxels, lps = bullets.image(affine, shape, beat(6)), np.diag([-1, -1, 1, 1]) @ PLACED @ affine
    spacing = np.linalg.norm(lps[:3, :2], axis=0)
    where = {
        "orientation": (lps[:3, :2] / spacing).T.ravel().round(6).tolist(),
        "PixelSpacing": [spacing[1].round(4)] * 2,
    }
    return [
        image(voxels[:, :, z, t].T, apply_affine(lps, (0, 0, z)), 150 * t, series, **where | {"FlipAngle": 50} | tags)
        for z in range(shape[2])
        for t in range(6)
    ]


def test_a_dicom_study_keeps_its_cines_along_the_long_axis(tmp_path, caplog):
    caplog.set_level(logging.INFO, "uavit")
    write(
        tmp_path / "ann",
        [
            *dicom_cine(bullets.STACK @ np.diag([1, 1, 3, 1]), (80, 56, 5), 5),
            *dicom_cine(view_affine(10), (64, 48, 1), 6),
            *dicom_cine(view_affine(10), (64, 48, 1), 7),  # scanned again
            *dicom_cine(view_affine(90), (64, 48, 1), 8, SeriesDescription="4CH"),
            *dicom_cine(view_affine(135), (64, 48, 1), 9, FlipAngle=10),  # tagging
            *dicom_cine(view_affine(135, off_mm=300), (64, 48, 1), 10),
        ],
    )
    [row] = segmented(tmp_path / "ann", tmp_path / "out")[0].subjects().rows
    assert row["long_axis_views"] == ["2ch", "4ch"]
    assert "42 of its study's 60 images; series used: 5; as long-axis views: 7, 8 4CH; left out: 6" in caplog.text
    [entry] = find_scans(tmp_path / "ann", series=5)
    assert len(entry["source"].views) == 2


def test_a_dicom_study_of_views_alone_is_refused(tmp_path):
    four_chamber = (0.7071, -0.7071, 0, -0.4082, -0.4082, -0.8165)
    pixels = np.random.default_rng(0).integers(0, 99, (6, 32, 32))
    write(tmp_path, [image(frame, (0, 0, 0), 150 * t, orientation=four_chamber) for t, frame in enumerate(pixels)])
    with refused("no short-axis stack, only long-axis views"):
        find_scans(tmp_path)
