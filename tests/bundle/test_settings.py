"""What the bundle assumes of MONAI's runner."""

import json
import sys

import torch
from monai.bundle import ConfigParser, run

from scripts.bundle.settings import current_config

from ..helpers import CONFIGS, part, shell, workflow


def test_a_component_finds_the_config_that_builds_it(tmp_path):
    """This fails if MONAI no longer builds components from within a method of its `ConfigParser`."""
    config = {"a": "$1 + 1", "b": 0, "run": ["@a", {"_target_": "scripts.bundle.settings.current_config"}]}
    config["run"].append(f"$open({str(tmp_path / 'seen')!r}, 'w').write(str([@run#1[key] for key in 'ab']))")
    (tmp_path / "config.json").write_text(json.dumps(config))
    run("run", config_file=str(tmp_path / "config.json"), meta_file=str(CONFIGS / "metadata.json"), b=7)
    assert (tmp_path / "seen").read_text() == "[2, 7]"
    assert current_config() == {}


def test_inference_prepares_a_scan_as_training_did(phantoms, trained, tmp_path):
    parser = ConfigParser()
    parser.read_config(CONFIGS / "inference.json")
    parser["checkpoint"] = str(trained)
    entry = {"image": str(phantoms / "phantom006" / "phantom006_frame01.nii.gz")}
    ours, theirs = parser.get_parsed_content("preprocessing"), part(workflow(phantoms, tmp_path), "train#preprocessing")
    assert torch.equal(ours(entry)["image"].half(), theirs(entry)["image"])


def test_an_input_error_is_one_class_under_both_names():
    for first, second in (("scripts", "uavit"), ("uavit", "scripts")):
        code = f"import {first}, {second}; print(scripts.InputError is uavit.InputError, scripts is uavit)"
        assert shell([sys.executable, "-c", code]).stdout == "True False\n"
