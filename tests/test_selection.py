import shutil

import numpy as np

from scripts.cli import main
from scripts.commands.select import ranking

from .helpers import refused, save
from .phantoms import phantom


def test_the_commonest_kind_that_has_no_label_comes_first():
    kinds = np.array([0, 0, 1, 1, 1, 1, 2, 2, 2])
    features = np.eye(3)[kinds] + np.random.default_rng(0).normal(0, 0.02, (9, 3))
    assert kinds[ranking(features, [False] * 9, 3)].tolist() == [1, 2, 0]
    assert kinds[ranking(features, [index == 4 for index in range(9)], 2)].tolist() == [2, 0]
    assert len(ranking(features, [True] * 8 + [False], 5)) == 1


def test_the_command_ends_with_unlabelled_subjects_and_no_two_alike(phantoms, trained, tmp_path, capsys):
    shutil.copytree(phantoms / "phantom001", tmp_path / "phantom001")
    for path in tmp_path.rglob("*_gt.nii.gz"):
        path.write_bytes(b"")  # no label is opened
    for copy in range(3):
        save(tmp_path / f"plain{copy}.nii", np.stack([phantom(40)[0] + copy] * 5, axis=-1))
        save(tmp_path / f"dark{copy}.nii", phantom(41, 1.0)[0].astype(float) ** 2 + copy)
    (tmp_path / "bad.nii").write_text("?")
    main(["select", str(tmp_path), "--count", "2", "--checkpoint", str(trained)])
    said = capsys.readouterr().out
    assert sorted(line[:-1] for line in said.splitlines()[-2:]) == ["dark", "plain"]
    assert "bad.nii" in said


def test_nothing_left_to_choose(phantoms):
    with refused("has a label already"):
        main(["select", str(phantoms / "phantom001")])
