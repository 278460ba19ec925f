"""Programs written against the first release. `release_0.1` holds its configs, its example and its signatures."""

import inspect
import json
import pydoc
from pathlib import Path

import pytest
from monai.bundle import ConfigParser, run

from scripts.events import CaseEvents

from ..helpers import CONFIGS, dice, part, rows, same_weights, tiny, train, voxels, workflow

OLD = Path(__file__).parent / "release_0.1"


@pytest.mark.parametrize(("name", "arguments"), json.loads((OLD / "signatures.json").read_text()).items())
def test_every_name_takes_its_arguments_and_needs_no_more(name, arguments):
    found = pydoc.locate(name)
    assert callable(found)
    if arguments:
        inspect.signature(found).bind(**dict.fromkeys(arguments))


@pytest.mark.parametrize("names", [["train"], ["train", "evaluate"], ["inference"], ["measure"], ["check"]])
def test_every_top_level_id_is_still_there(names):
    old, new = (ConfigParser.load_config_files([str(f / f"{name}.json") for name in names]) for f in (OLD, CONFIGS))
    assert old.keys() <= new.keys()
    for part_name in old.keys() & {"train", "validate"}:
        assert old[part_name].keys() <= new[part_name].keys()


def test_its_configs_check_train_score_segment_and_measure(phantoms, trained, tmp_path):
    def old(run_id, *names, **settings):
        settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
        run(run_id, config_file=[str(OLD / f"{name}.json") for name in names], **settings)

    old("checking", "check", dataset_dir=phantoms)
    old("training", "train", **tiny(dataset_dir=phantoms, output_dir=tmp_path / "run", initial_weights=trained))
    weights, patient = {"checkpoint": tmp_path / "run", "precision": "fp32"}, phantoms / "phantom005"
    old("evaluation", "train", "evaluate", dataset_dir=patient, output_dir=tmp_path / "scores", **weights)
    assert float(rows(tmp_path / "scores" / "subjects.csv")[0]["mean_dice"]) > 0.7
    old("inference", "inference", dataset_dir=patient, output_dir=tmp_path / "out", label_order="RV,MYO,LV", **weights)
    mask = voxels(tmp_path / "out" / "phantom005_frame01_seg.nii.gz")
    assert dice(mask, voxels(patient / "phantom005_frame01_gt.nii.gz")) > 0.7
    old("measuring", "measure", dataset_dir=tmp_path / "out")
    [row] = rows(tmp_path / "out" / "measurements.csv")
    assert float(row["lv_edv_ml"]) == pytest.approx(0.04 * (mask == 3).sum(), abs=0.01)


@pytest.mark.parametrize(
    "names", [["paper"], ["methods/adversarial", "networks/unet"], ["methods/uncertainty_aware", "networks/enet"]]
)
def test_its_overlays_train_as_todays_do(phantoms, tmp_path, names):
    settings = tiny([f"{name}.json" for name in names], dataset_dir=phantoms, epochs=1, stack_depth=0)
    for folder in (OLD, CONFIGS):
        files = [str(CONFIGS / "train.json"), *(str(folder / f"{name}.json") for name in names)]
        run("training", config_file=files, output_dir=str(tmp_path / folder.name), **settings)
    assert same_weights(tmp_path / OLD.name, tmp_path / CONFIGS.name)


def test_its_example_of_a_method(phantoms, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(OLD)
    overlays, settings = [str(OLD / "sharpening.json")], {"tau#offset": 2.0}
    weighted = train(phantoms, tmp_path / "with", overlays, **settings)
    assert not same_weights(weighted, train(phantoms, tmp_path / "zero", overlays, **settings, **{"lambda#scale": 0}))


def test_its_nested_ids_still_reach_their_components(phantoms, tmp_path):
    nested = {
        "train#sampler#near_heart": 0.3,
        "train#augmentation#transforms#0#angle": 0.1,
        "train#preprocessing#transforms#0#max_frames": 2,
        "validate#inferer#views": 3,
    }
    flow = workflow(phantoms, tmp_path, **nested)
    assert part(flow, "train#sampler").near_heart == 0.3
    assert part(flow, "train#augmentation").transforms[0].angle == 0.1
    assert part(flow, "train#preprocessing").transforms[0].max_frames == 2
    assert part(flow, "validate#inferer").views == 3


def test_its_handlers_still_read_a_result_by_its_keys(phantoms, tmp_path):
    flow, seen = workflow(phantoms, tmp_path), []
    evaluator = part(flow, "validate#evaluator")
    evaluator.add_event_handler(CaseEvents.CASE_READY, lambda: seen.append(evaluator.state.output))
    evaluator.run()
    case = seen[0]
    assert (case["subject"], case["mask"].shape) == ("phantom005", case["grid"].shape)
    assert case["probabilities"].shape[1:] == case["label"].shape
