"""Whole training runs."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock
from ignite.engine import Events
from monai.bundle import ConfigParser, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ..helpers import (
    ACDC,
    CONFIGS,
    DATA,
    HANDLERS,
    ROOT,
    bundle_command,
    config_files,
    evaluate,
    needs_data,
    part,
    refused,
    rows,
    same_weights,
    save,
    shell,
    tiny,
    train,
    voxels,
    workflow,
)

SHOWN = {"supervised_loss", "consistency_loss", "tau", "lambda", "kept_share", "val_dice"}
ONE_STEP = {"epochs": 1, "steps_per_epoch": 1, "val_interval": 2, "calibrate": False}


class Crash(Exception):
    pass


def crash_at(step, dataset_dir, output_dir, overlays=(), **settings):
    flow = workflow(dataset_dir, output_dir, overlays, **settings)

    @part(flow, "train#trainer").on(Events.ITERATION_COMPLETED(once=step))
    def crash():
        raise Crash

    with pytest.raises(RuntimeError) as caught:
        flow.run()
    assert isinstance(caught.value.__cause__, Crash)


def test_a_run_learns_and_shows_its_figures(trained):
    history = rows(trained / "history.csv")
    assert [row["step"] for row in history] == ["150", "300"]
    assert all(row[name] for row in history for name in SHOWN)
    assert float(history[-1]["val_dice"]) > 0.8
    events = EventAccumulator(str(trained)).Reload()
    for name in SHOWN:
        assert [e.value for e in events.Scalars(name)] == pytest.approx([float(r[name]) for r in history], rel=1e-4)
    assert "Labelled: 4 patients, 48 slices" in (trained / "log.txt").read_text()


def test_the_published_model_is_flat_and_described(trained):
    weights = torch.load(trained / "model.pt", weights_only=True)
    teacher = torch.load(trained / "checkpoint.pt", weights_only=True)["parts"]["teacher"]
    torch.testing.assert_close(weights, teacher, check_dtype=False, rtol=1e-3, atol=1e-4)
    description = json.loads((trained / "model.json").read_text())
    assert description["format_version"] == 5
    assert description["network"]["encoder"] == "test_vit"
    assert description["preprocessing"]["pixel_mm"] == 3.0
    assert description["training"]["unlabeled_patients"] == 2


def test_the_saved_config_repeats_the_run(pair, tmp_path):
    first = train(pair, tmp_path / "first", ["methods/mean_teacher.json"], seed=4)
    run("training", config_file=str(first / "config.json"), output_dir=str(tmp_path / "again"))
    assert same_weights(first, tmp_path / "again")


def test_the_saved_config_takes_other_scans(phantoms, trained, tmp_path):
    settings = {"dataset_dir": str(phantoms / "phantom001"), "output_dir": str(tmp_path), "steps_per_epoch": 1}
    run("training", config_file=str(trained / "config.json"), **settings)
    assert "Labelled: 1 patients" in (tmp_path / "log.txt").read_text()


def test_fine_tuning_on_labels_without_the_rv_keeps_the_rv(phantoms, trained, tmp_path):
    scans = shutil.copytree(phantoms / "phantom001", tmp_path / "scans")
    for path in scans.glob("*_gt.nii.gz"):
        save(path, np.array([0, 0, 2, 1], dtype=np.uint8)[voxels(path)])
    tuned = train(
        scans,
        tmp_path / "run",
        initial_weights=trained,
        label_order="LV,MYO",
        epochs=1,
        steps_per_epoch=80,
        compare=False,
    )
    scores = json.loads((evaluate(phantoms / "phantom005", tmp_path / "scores", tuned) / "metrics.json").read_text())
    assert scores["per_structure"]["RV"]["dice"] > 0.6
    scratch = train(scans, tmp_path / "scratch", label_order="LV,MYO", **ONE_STEP)
    assert json.loads((scratch / "model.json").read_text())["structures"] == ["LV", "MYO"]


def test_one_seed_gives_one_result_and_unlabelled_patients_labels_stay_shut(small, tmp_path):
    blanked = shutil.copytree(small, tmp_path / "blanked")
    for label in blanked.glob("phantom00[34]/*_gt.nii.gz"):
        label.write_bytes(b"")
    first = train(small, tmp_path / "a", labeled_patients=2)
    assert same_weights(first, train(blanked, tmp_path / "b", labeled_patients=2))
    assert not same_weights(first, train(small, tmp_path / "c", labeled_patients=2, seed=1))


@pytest.mark.parametrize("overlays", [[], ["paper.json"], ["methods/adversarial.json", "networks/unet.json"]])
def test_a_resumed_run_ends_as_an_unbroken_one(small, pair, tmp_path, overlays, capsys):
    scans, steps = (pair, 2) if overlays else (small, 4)
    settings = {"epochs": 3, "steps_per_epoch": steps}
    whole = train(scans, tmp_path / "whole", overlays, **settings)
    crash_at(2 * steps + 2, scans, tmp_path / "broken", overlays, **settings)
    broken = train(scans, tmp_path / "broken", overlays, resume=True, **settings)
    assert f"epoch 2, step {2 * steps} of {3 * steps}" in capsys.readouterr().out
    assert same_weights(whole, broken)
    assert (whole / "history.csv").read_text() == (broken / "history.csv").read_text()


def test_resume_takes_the_latest_run(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with refused("no run here"):
        train(pair, None, resume=True)
    for name in ("older", "latest"):
        crash_at(4, pair, tmp_path / "runs" / name)
    train(pair, None, resume=True)
    assert [path.parent.name for path in tmp_path.glob("runs/*/model.pt")] == ["latest"]


def test_resuming_with_other_settings_or_data_names_the_difference(small, tmp_path):
    crash_at(4, small, tmp_path / "run")
    with refused("learning_rate was 0.002 and is now 0.1"):
        train(small, tmp_path / "run", resume=True, learning_rate=0.1)
    moved = shutil.copytree(small, tmp_path / "moved")
    shutil.move(moved / "phantom007", tmp_path)
    with refused("the unlabeled scans differ"):
        train(moved, tmp_path / "run", resume=True)
    shutil.move(tmp_path / "phantom007", moved)
    assert (train(moved, tmp_path / "run", resume=True) / "model.pt").exists()


def test_earlier_results_are_never_replaced_silently(pair, trained, tmp_path):
    with refused("earlier run", "--resume True"):
        train(pair, trained)
    models = tmp_path / "models"
    models.mkdir()
    for name in ("model.pt", "model.json"):
        shutil.copy(trained / name, models)
    run_folder = train(pair, tmp_path / "run", ckpt_dir=models, initial_weights=models / "model.pt")
    assert (models / "model.pt").read_bytes() == (run_folder / "model.pt").read_bytes()
    [kept] = models.glob("previous/*/model.pt")
    assert kept.read_bytes() == (trained / "model.pt").read_bytes()


def test_the_mask_can_be_turned_off_and_nothing_else_changes(pair, tmp_path):
    paper = {"overlays": ["methods/uncertainty_aware.json"]}
    wide = train(pair, tmp_path / "wide", **paper, **{"tau#offset": 9.0})
    for number, off in enumerate([False, "false"]):
        without = train(pair, tmp_path / str(number), uncertainty_mask=off, **paper)
        assert {row["kept_share"] for row in rows(without / "history.csv")} == {"1"}
        assert same_weights(without, wide)
    assert not same_weights(wide, train(pair, tmp_path / "on", **paper))


@pytest.mark.parametrize("number", range(len(HANDLERS)), ids=[h["_target_"].rpartition(".")[2] for h in HANDLERS])
def test_a_handler_can_be_left_out(pair, tmp_path, number):
    others = [handler for handler in HANDLERS if handler is not HANDLERS[number]]
    train(pair, tmp_path, epochs=1, steps_per_epoch=1, **{"train#handlers": others})
    for name, writer in {"model.pt": "Publisher", "history.csv": "HistoryWriter"}.items():
        assert (tmp_path / name).exists() != HANDLERS[number]["_target_"].endswith(writer)
    assert all((tmp_path / name).exists() for name in ("checkpoint.pt", "config.json", "log.txt"))


def test_with_no_handler_a_run_still_holds_its_folder_and_checks_what_it_resumes(pair, tmp_path):
    bare = {"train#handlers": [], "train#sampler#near_ends": 0.5}
    crash_at(4, pair, tmp_path, **bare)
    with FileLock(tmp_path / ".lock"), refused("another run is using"):
        train(pair, tmp_path, resume=True, **bare)
    with refused("near_ends was 0.5 and is now None"):
        train(pair, tmp_path, resume=True, **{"train#handlers": []})
    train(pair, tmp_path, resume=True, **bare)
    assert "step 3 of 6" in (tmp_path / "log.txt").read_text()


def test_a_step_needs_no_foreach_kernels_which_an_apple_gpu_lacks(pair, tmp_path, monkeypatch):
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    assert (train(pair, tmp_path, epochs=1, steps_per_epoch=1) / "model.pt").exists()


def test_a_hash_in_a_path_stays_one_under_monais_runner(pair, tmp_path):
    assert (train(pair, tmp_path / "run#1", epochs=1) / "model.pt").exists()


def test_few_patients_and_no_unlabelled_scans_are_said(small, tmp_path, capsys):
    train(small / "phantom001", tmp_path)
    said = capsys.readouterr().out
    assert "labels alone" in said
    assert "Nothing is validated" in said
    assert rows(tmp_path / "history.csv")[-1]["val_dice"] == ""


def test_initial_weights_need_no_download(phantoms, trained, tmp_path):
    train(
        phantoms,
        tmp_path,
        initial_weights=trained / "model.pt",
        pretrained=True,
        learning_rate=1e-5,
        epochs=1,
        compare=False,
    )
    assert float(rows(tmp_path / "history.csv")[0]["val_dice"]) > 0.75


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"epoch": 3}, ["--epoch is not", "--epochs?"]),
        ({"labelled_patients": 3}, ["--labeled_patients?"]),
        ({"stack_depth": 0}, ["--stack_depth is not a setting"]),
        ({"strong_views": "maybe"}, ["strong_views is 'maybe'"]),
        ({"epochs": 0}, ["epochs is 0"]),
        ({"labeled_patients": 9}, ["labeled_patients is 9", "4 training patients"]),
        ({"label_order": ("LV", "lv")}, ["'LV,LV'", "once"]),
        ({"ignore_value": 2}, ["ignore_value is 2"]),
        ({"device": "cuda:99"}, ["--device cpu"]),
        ({"precision": "int8"}, ["fp32"]),
        ({"initial_weights": "gone.pt"}, ["gone.pt", "no such weights"]),
    ],
)
def test_impossible_settings_are_refused_before_anything_is_written(small, tmp_path, settings, words):
    with refused(*words):
        train(small, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("name", "cause"), [("missing", "no such folder"), (".", "holds no scans")])
def test_a_missing_or_empty_dataset_dir_is_never_phantoms(tmp_path, name, cause):
    with refused(cause):
        train(tmp_path / name, tmp_path / "run")


def test_with_no_dataset_dir_it_trains_on_phantoms_from_any_folder(tmp_path):
    before = {path: path.stat().st_mtime_ns for path in (ROOT / "models").glob("*")}
    result = shell(bundle_command("training", CONFIGS / "train.json", **tiny(**ONE_STEP)), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "PHANTOMS" in result.stdout
    assert "--dataset_dir FOLDER" in result.stdout
    assert "left" in result.stderr
    [weights] = tmp_path.glob("runs/*/model.pt")
    assert f"--checkpoint {weights.relative_to(tmp_path)}" in result.stdout
    assert before == {path: path.stat().st_mtime_ns for path in (ROOT / "models").glob("*")}


def test_offline_the_last_line_says_how_to_go_on(pair, tmp_path):
    command = bundle_command("training", CONFIGS / "train.json", dataset_dir=pair, output_dir=tmp_path / "run")
    result = shell(command, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")})
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "--pretrained FILE" in result.stderr.splitlines()[-1]
    assert "--pretrained False" in result.stderr.splitlines()[-1]


def test_paper_json_is_section_3_2(phantoms, tmp_path):
    parser = ConfigParser()
    parser.read_config(config_files("paper.json"))
    parser.update({"dataset_dir": str(phantoms), "output_dir": str(tmp_path), "pretrained": False})
    trainer = parser.get_parsed_content("train#trainer")
    vit, decoder = trainer.network.encoder.vit, trainer.network.transformer
    assert (len(vit.blocks), vit.blocks[0].attn.num_heads, vit.patch_embed.patch_size) == (12, 6, (16, 16))
    assert (len(decoder.blocks), decoder.project.out_features) == (2, 384)
    assert not any(isinstance(module, torch.nn.Conv2d) for module in trainer.network.masks.modules())
    [group] = trainer.optimizer.param_groups
    assert type(trainer.optimizer) is torch.optim.SGD
    assert (trainer.steps, group["lr"], group["momentum"], group["weight_decay"]) == (30_000, 0.01, 0.9, 0.0001)
    trainer.sampler.unlabeled.renew(trainer)
    batch = trainer.sampler.draw(0, torch.device("cpu"))
    assert (batch.image.shape, batch.labeled) == ((24, 1, 256, 256), 12)
    assert parser.get_parsed_content("scored_network") is trainer.network


@needs_data
def test_training_on_acdc(tmp_path):
    train(ACDC, tmp_path, datalist=DATA / "acdc-split.json", labeled_patients=7, **ONE_STEP)
    log = (tmp_path / "log.txt").read_text()
    assert "Labelled: 7 patients, 136 slices" in log
    assert "Unlabelled: 63 patients, 1176 slices" in log


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_training_on_cuda(phantoms, tmp_path, precision):
    train(phantoms, tmp_path, device="cuda", precision=precision, steps_per_epoch=150, teacher_interval=20)
    assert float(rows(tmp_path / "history.csv")[-1]["val_dice"]) > 0.8
