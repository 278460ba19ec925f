"""What readers decided stays when a scan is renamed or changed, and when a folder is copied."""

import nibabel as nib
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.core.anatomy import RV

from ..fixed import segment_fixed
from ..helpers import refused, rows, save, table, voxels
from ..phantoms import phantom


@pytest.fixture
def out(tmp_path):
    for seed, name in enumerate(("ann", "bob")):
        save(tmp_path / "in" / name / "sa.nii", phantom(seed)[0])
    return segment_fixed(tmp_path / "in", tmp_path / "out")


def test_a_reviewed_result_follows_its_scan_to_another_name(out, tmp_path):
    correct(out, "ann", remove="RV", slice=3, exclude="motion")
    before = table(out)
    (tmp_path / "in" / "ann").rename(tmp_path / "in" / "anne")
    assert table(segment_fixed(tmp_path / "in", out)) == before


def test_a_subject_with_no_numbers_stays_excluded_and_is_counted_in_a_shared_copy(out, tmp_path):
    correct(out, "ann", exclude="motion")
    save(tmp_path / "in" / "ann" / "sa.nii", phantom(2)[0])
    main(["measure", str(out)])
    assert [table(out)["ann"][column] for column in ("excluded", "patient", "doubt")] == ["motion", "ann", ""]
    with refused("ann is not in the copy"):
        main(["share", str(out), "--output_dir", str(tmp_path / "shared")])
    assert "Of 2 subjects, 1 was measured" in (tmp_path / "shared" / "methods.md").read_text()


def test_copying_again_keeps_what_another_viewer_edited_in_the_copy(out, tmp_path):
    main(command := ["measure", str(out), "--output_dir", str(tmp_path / "copy")])
    path = min((tmp_path / "copy").rglob("*_seg.nii.gz"))
    mask = voxels(path)
    mask[mask == RV] = 0
    nib.save(nib.Nifti1Image(mask, nib.load(path).affine), path)
    main(command)
    assert (voxels(path) == mask).all() and "RV" in table(tmp_path / "copy")["ann"]["edited"]


def test_a_copy_keeps_its_pseudonyms_and_counts_nobody_twice(out, tmp_path):
    main(["share", str(out), "--output_dir", str(tmp_path / "shared")])
    main(["measure", str(out), "--output_dir", str(copy := tmp_path / "copy")])
    main(["share", str(copy), "--output_dir", str(tmp_path / "again")])
    assert rows(copy / "shared_as.csv") == rows(out / "shared_as.csv")
    with refused("each subject twice"):
        main(["measure", str(out), "--output_dir", str(out / "inner")])
    with refused("holds named results"):
        main(["measure", str(tmp_path / "shared"), "--output_dir", str(copy)])
