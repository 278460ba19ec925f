"""The command and the Python function."""

import shutil
import sys

import numpy as np
import pytest

import scripts
from scripts.cli import COMMANDS, main

from .helpers import NO_SNAPSHOTS, ROOT, flags, refused, rows, save, segment, shell, tiny, voxels
from .phantoms import phantom


def test_help_has_an_example_of_each_command_and_imports_nothing_heavy():
    result = shell([sys.executable, "-X", "importtime", "-m", "scripts", "--help"])
    assert [name for name in COMMANDS if f"  uavit {name} " not in result.stdout] == []
    assert "fire" in result.stderr
    assert "torch" not in result.stderr


def test_a_command_imports_only_what_it_needs(phantoms, trained, tmp_path):
    out, plain = segment(phantoms / "phantom001", tmp_path / "bundle", trained), tmp_path / "plain"
    code = f"""
import sys
from scripts.cli import main
import scripts.review.server
main(["check", {str(phantoms)!r}, "--labeled_patients", "2"])
main(["correct", {str(out)!r}, "phantom001", "--accept"])
print("Heavy:", "torch" in sys.modules)
main(["measure", {str(out)!r}])
print("Networks:", "timm" in sys.modules)
main(["segment", {str(phantoms / "phantom001")!r}, "--checkpoint", {str(trained)!r}, "--output_dir", {str(plain)!r}])
print("MONAI:", "monai" in sys.modules)
"""
    said = shell([sys.executable, "-c", code]).stdout
    assert all(line in said for line in ("Labelled: 2 subjects", "Heavy: False", "Networks: False", "MONAI: False")), (
        said
    )
    for name in ("frame01_seg", "frame08_seg", "frame08_uncertainty"):
        np.testing.assert_array_equal(*(voxels(folder / f"phantom001_{name}.nii.gz") for folder in (out, plain)))


@pytest.mark.parametrize("options", [{}, {"label_order": ("LV", "MYO"), "views": 2, "clean_up": "false"}])
def test_the_command_takes_the_bundles_results_for_finished(phantoms, trained, tmp_path, capsys, options):
    segment(phantoms / "phantom001", tmp_path, trained, **options)
    settings = options | {"checkpoint": trained, "output_dir": tmp_path}
    main(["segment", str(phantoms / "phantom001"), *flags(settings)])
    assert "2 of 2 scans are already finished" in capsys.readouterr().out


def test_check_still_takes_a_configs_expressions(phantoms, capsys):
    main(["check", str(phantoms), "--labeled_patients", "$1 + 1"])
    assert "Labelled: 2 subjects" in capsys.readouterr().out


def test_version_and_one_commands_help(capsys):
    main(["--version"])
    main(["check", "--help"])
    said = capsys.readouterr().out
    assert said.startswith(f"uavit {scripts.__version__}\n")
    assert ("uavit check" in said, "uavit train" in said) == (True, False)


def test_the_commands_in_turn_with_folders_named_like_numbers(phantoms, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(phantoms, "1e3")
    main(["check", "1e3"])
    assert "Labelled: 4 subjects, 8 scans" in capsys.readouterr().out
    main(
        [
            "train",
            "1e3",
            "--overlays",
            "methods/mean_teacher,networks/unet",
            "--output_dir",
            "2024",
            *flags(tiny(["networks/unet.json"], **{NO_SNAPSHOTS: False})),
        ]
    )
    main(["evaluate", "1e3", "--checkpoint", "2024", "--output_dir", "1.10"])
    main(["segment", "1e3", "--checkpoint", "2024/model.pt", "--output_dir", "a,b", "--label_order", "LV,MYO,RV"])
    main(["measure", "a,b"])
    assert (len(rows("1.10/cases.csv")), len(rows("a,b/measurements.csv"))) == (10, 7)
    assert {path.name for path in tmp_path.glob("[12]*/*.png")} >= {
        "examples.png",
        *(f"uncertainty_{s}.png" for s in ("early", "middle", "late")),
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["segmnet"], "not a command"),
        (["segment"], "name the folder"),
        (["segment", ".", "--view", "1"], "did you mean --views?"),
        (["train", "--overlays", "methods/fixmatch"], "methods/mean_teacher"),
        (["train", "--teacher_labels#lifetime", "1"], "a part that the config does not have"),
        (["sweep", "table9"], "table3"),
    ],
)
def test_mistakes_on_the_command_line(words, cause):
    with refused(cause):
        main(words)


def test_the_function_gives_what_the_command_writes(trained, tmp_path, monkeypatch):
    cine = np.stack([phantom(50, contraction)[0] for contraction in (0, 1)], axis=-1)
    out = segment(save(tmp_path / "a.nii.gz", cine), tmp_path / "out", trained)
    [row] = rows(out / "measurements.csv")
    monkeypatch.chdir(tmp_path)
    for result in (
        scripts.segment("a.nii.gz", checkpoint=trained),
        scripts.segment(cine, (2, 2, 10), checkpoint=trained),
    ):
        np.testing.assert_array_equal(result.mask, voxels(out / "a_seg.nii.gz"))
        np.testing.assert_allclose(result.uncertainty, voxels(out / "a_uncertainty.nii.gz"), atol=1e-3)
        assert result.measurements["lv_ef_percent"] == pytest.approx(float(row["lv_ef_percent"]), abs=0.01)
    assert "lv_edv_ml" not in scripts.segment(cine, checkpoint=trained).measurements
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nii.gz", "out"]
    with pytest.raises(scripts.InputError, match="each spatial axis"):
        scripts.segment(cine, (2, 2), checkpoint=trained)


def test_a_closed_pipe_and_a_folder_named_dl_stop_nothing(tmp_path):
    (tmp_path / "dl").mkdir()
    save(tmp_path / "masks" / "a_seg.nii", phantom(1)[1])
    code = f"""
import os, sys
sys.path[0] = {str(ROOT)!r}
reader, writer = os.pipe()
os.dup2(writer, 1), os.close(reader)
from scripts.cli import main
main(["--help"]), main(["measure", "masks"]), main(["correct", "masks", "a", "--accept"])
"""
    result = shell([sys.executable, "-c", code], tmp_path)
    assert (result.returncode, result.stderr) == (0, "") and rows(tmp_path / "masks" / "measurements.csv")[0][
        "accepted"
    ]


def test_the_function_takes_a_patients_folder_and_gives_curves_and_segments(phantoms, trained, tmp_path):
    result = scripts.segment(phantoms / "phantom006", checkpoint=trained)
    out = result.save(tmp_path).parent
    for frame, (number, row) in enumerate(zip(("01", "08"), result.curves, strict=True)):
        np.testing.assert_array_equal(result.mask[..., frame], voxels(out / f"phantom006_frame{number}_seg.nii.gz"))
        assert row["lv_ml"] == pytest.approx(0.04 * (result.mask[..., frame] == 3).sum())
    assert result.measurements["lv_ef_percent"] == pytest.approx(
        float(rows(out / "measurements.csv")[0]["lv_ef_percent"]), abs=0.01
    )
    assert [row["segment"] for row in result.segments] == list(range(1, 17)) and len(result.plot().axes) == 4
    assert dir(scripts) == ["InputError", "Model", "Result", "__version__", "segment", "segment_all", "train"]
