import shutil

import numpy as np
import pytest

from scripts.cli import main
from scripts.selection import Traits, ranking

from .helpers import refused, save
from .phantoms import phantom


def cohort(places, doubts=None, recognised=True):
    rng = np.random.default_rng(0)
    doubts = doubts or [0.2] * len(places)
    return [
        Traits(np.eye(3)[place] + rng.normal(0, 0.02, 3), np.eye(3)[place], doubt, recognised)
        for place, doubt in zip(places, doubts, strict=True)
    ]


def test_one_of_each_kind_comes_before_a_second_of_the_most_doubted():
    kinds = [0, 0, 0, 1, 1, 1, 2, 2, 2]
    traits = cohort(kinds, [0.1] * 3 + [0.4] * 3 + [0.2] * 3)
    assert [kinds[index] for index in ranking(traits, [False] * 9, 3)] == [1, 2, 0]
    assert [kinds[index] for index in ranking(traits, [index == 4 for index in range(9)], 2)] == [2, 0]


def test_a_model_that_recognises_nothing_has_no_say():
    kinds, doubts = [0, 0, 0, 1, 1], [0.1, 0.1, 0.1, 0.9, 0.9]
    assert [kinds[ranking(cohort(kinds, doubts, known), [False] * 5, 1)[0]] for known in (True, False)] == [1, 0]


@pytest.mark.parametrize("options", [[], ["--label_order", "kidney"]])
def test_the_command_ends_with_unlabelled_subjects_and_no_two_alike(phantoms, trained, tmp_path, capsys, options):
    shutil.copytree(phantoms / "phantom001", tmp_path / "phantom001")
    for path in tmp_path.rglob("*_gt.nii.gz"):
        path.write_bytes(b"")  # no label is opened
    for copy in range(3):
        save(tmp_path / f"plain{copy}.nii", np.stack([phantom(40)[0] + copy] * 5, axis=-1))
        save(tmp_path / f"dark{copy}.nii", phantom(41, 1.0)[0].astype(float) ** 2 + copy)
    (tmp_path / "bad.nii").write_text("?")
    main(["select", str(tmp_path), "--count", "2", "--checkpoint", str(trained), *options])
    said = capsys.readouterr().out
    assert sorted(line[:-1] for line in said.splitlines()[-2:]) == ["dark", "plain"]
    assert ("bad.nii" in said, "by the images alone" in said) == (True, bool(options))


def test_nothing_left_to_choose(phantoms):
    with refused("has a label already"):
        main(["select", str(phantoms / "phantom001")])
