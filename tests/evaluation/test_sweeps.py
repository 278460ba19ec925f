import json
import re
import statistics
import sys

import pytest
from monai.bundle import ConfigParser

from scripts.cli import main
from scripts.commands.benchmark.cines import time_cine, time_step
from scripts.commands.benchmark.report import run_benchmark
from scripts.commands.sweep import run_sweep

from ..helpers import CONFIGS, ROOT, flags, refused, rows, same_weights, tiny


@pytest.fixture(autouse=True)
def _few_phantoms(pair, monkeypatch):
    """A sweep times its runs on phantoms, which take longer to make than these runs do."""
    monkeypatch.setattr("scripts.scans.phantoms.write_phantoms", lambda folder: pair)


def small(phantoms, paper=False):
    settings = tiny(["networks/unet.json", *["paper.json"] * paper], dataset_dir=phantoms)
    return {key: value for key, value in settings.items() if key not in ("epochs", "steps_per_epoch")}


def test_a_sweep_goes_on_past_a_failure_and_skips_what_is_finished(phantoms, tmp_path, capsys):
    broken, good = {"name": "broken", "overrides": {"tau#shape": "zigzag"}}, {"name": "=a|b", "paper": {"iou": 0.5}}
    (tmp_path / "mine.json").write_text(json.dumps({"rows": [broken, good]}))
    for pending in (4, 2):
        with refused("2 of 4 runs failed", "zigzag"):
            run_sweep(str(tmp_path / "mine.json"), steps=3, seeds=(0, 1), output_dir=tmp_path, **small(phantoms))
        said = capsys.readouterr().out
        assert re.search(rf"4 runs of 3 steps, {pending} still to do: about \d+ minutes", said.partition("Run 1 of")[0])
        assert said.count("Dice on 2 volumes") == pending - 2  # the validation patient alone
    scores = [
        json.loads(path.read_text())["pooled_foreground"]["iou"] for path in tmp_path.glob("*/scores/metrics.json")
    ]
    failed, row = rows(tmp_path / "mine_cpu_3.csv")
    assert (failed["failed"], failed["iou"], row["name"], row["iou_paper"], row["steps"]) == (
        "2",
        "",
        "'=a|b",
        "0.5",
        "3",
    )
    assert [float(row["iou"]), float(row["iou_sd"])] == pytest.approx(
        [statistics.mean(scores), statistics.stdev(scores)], abs=1e-5
    )
    assert (
        f"{statistics.mean(scores):.4f} ± {statistics.stdev(scores):.4f} (0.5000)"
        in (tmp_path / "mine_cpu_3.md").read_text()
    )


def test_sweeps_in_one_folder_share_the_runs_that_have_the_same_settings(phantoms, tmp_path, capsys):
    first, renamed, changed = {"name": "first"}, {"name": "renamed"}, {"name": "first", "overrides": {"alpha": 0.5}}
    for name, listed in (("a", [first]), ("b", [renamed, changed])):
        (tmp_path / f"{name}.json").write_text(json.dumps({"rows": listed}))
        run_sweep(str(tmp_path / f"{name}.json"), steps=2, output_dir=tmp_path, **small(phantoms))
    assert "2 runs of 2 steps, 1 still to do" in capsys.readouterr().out
    [earlier], [same, other] = rows(tmp_path / "a_cpu_2.csv"), rows(tmp_path / "b_cpu_2.csv")
    assert earlier["folder"] == same["folder"] != other["folder"]


def test_a_run_is_not_taken_for_one_whose_overlay_has_changed(phantoms, tmp_path, capsys):
    (tmp_path / "a.json").write_text(json.dumps({"rows": [{"name": "a", "overlays": [str(tmp_path / "mine.json")]}]}))
    for alpha in (1.0, 0.5):
        (tmp_path / "mine.json").write_text(json.dumps({"alpha": alpha}))
        run_sweep(str(tmp_path / "a.json"), steps=1, output_dir=tmp_path, **small(phantoms))
        assert "1 still to do" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "part", "expected"),
    [
        ("tables1-2", {"rows": "Ours"}, {"training#method": "PseudoLabels", "network#name": "segmenter"}),
        (
            "tables1-2",
            {"rows": "Mean teacher", "overlays": "networks/segmenter"},
            {"training#method": "MeanTeacher", "network#name": "segmenter"},
        ),
        (
            "table3",
            {"rows": "E-Net with every label", "setting": "paper"},
            {"training#labeled_patients": 2, "network#name": "enet"},
        ),
        (
            "table4",
            {"rows": "UA-MT", "shares": (5, 20)},
            {"training#method": "UncertaintyAware", "network#name": "unet"},
        ),
        ("table5", {"rows": "0.2 x fixed"}, {"tau": 0.2}),
        ("table6", {"rows": "1.4 x cosine"}, {"lambda": 1.4 * (1 + 0.5) / 2}),
    ],
)
def test_the_shipped_sweeps(phantoms, tmp_path, name, part, expected):
    split = {"training": ["phantom001", "phantom002"], "validation": ["phantom003"]}
    (tmp_path / "split.json").write_text(json.dumps(split))
    settings = small(phantoms, paper="setting" in part) | {"datalist": tmp_path / "split.json"}
    run_sweep(name, steps=2, output_dir=tmp_path, **part, **settings)
    [table] = tmp_path.glob(f"{name}*.csv")
    run = tmp_path / rows(table)[0]["folder"]
    happened = ConfigParser(json.loads((run / "model.json").read_text()))
    happened.update({key: float(rows(run / "history.csv")[0][key] or "nan") for key in ("tau", "lambda")})
    assert {key: happened[key] for key in expected} == pytest.approx(expected)
    assert all(row["seeds"] == "1" for row in rows(table))
    assert table.with_suffix(".png").exists() == (name == "table4")


def test_every_label_means_those_that_there_are(phantoms, tmp_path):
    split = {"training": ["phantom001", "phantom002", "phantom006"], "validation": ["phantom003"]}
    (tmp_path / "split.json").write_text(json.dumps(split))
    settings = small(phantoms) | {"datalist": tmp_path / "split.json", "labeled_patients": 1}
    run_sweep("table3", steps=1, rows="U-Net with every label", output_dir=tmp_path, **settings)
    [description] = tmp_path.glob("*/model.json")
    assert json.loads(description.read_text())["training"]["labeled_patients"] == 2


def test_every_overlay_of_the_shipped_sweeps_exists():
    sweeps = [json.loads(path.read_text()) for path in (CONFIGS / "sweeps").glob("*.json")]
    names = {name for sweep in sweeps for part in (sweep, *sweep["rows"]) for name in part.get("overlays", [])}
    assert "networks/enet" in names
    assert [name for name in names if not (CONFIGS / f"{name}.json").is_file()] == []


def test_the_documented_way_to_add_a_method(pair, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "methods.md").read_text()
    for kind, name in (("python", "sharpening.py"), ("json", "sharpening.json")):
        (tmp_path / name).write_text(re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)
    for name, scale in (("with", 1.0), ("zero", 0)):
        settings = tiny(output_dir=name, **{"tau#offset": 2.0, "lambda#scale": scale})
        main(["train", str(pair), "--overlays", "sharpening.json", *flags(settings)])
    assert not same_weights(tmp_path / "with", tmp_path / "zero") and str(tmp_path) not in sys.path


def test_the_benchmark_measures_each_network(phantoms, pair, tmp_path, monkeypatch):
    launched = []

    def time_cine(settings, checkout=None):  # a process takes seconds to start, so the next test starts the only ones
        launched.append((settings.get("checkpoint"), checkout))
        return {"command_s": 6.0 if checkout else 2.0, "further_s": 1.0, "peak_gb": 1.0}

    monkeypatch.setattr("scripts.commands.benchmark.report.time_cine", time_cine)
    monkeypatch.setattr(
        "scripts.commands.benchmark.report.time_step", lambda _, checkout=None: 0.5 if checkout else 1.0
    )
    with refused("not uavit's source"):
        run_benchmark(output_dir=tmp_path, against=phantoms)
    with refused("holds 14 scans"):
        run_benchmark(output_dir=tmp_path, cine=phantoms)
    settings = small(phantoms) | {"resize": 64, "cine": pair / "b.nii"}
    run_benchmark(minutes=1e-9, output_dir=tmp_path, against=ROOT, **settings)  # less than any step
    result = json.loads((tmp_path / "benchmark.json").read_text())
    for name in ("Segmenter", "U-Net"):
        history = rows(tmp_path / name.lower() / "history.csv")
        assert [dice for _, dice in result[name]["curve"]] == pytest.approx(
            [float(row["val_dice"]) for row in history], abs=1e-5
        )
        assert result[name]["step_gflop"] > 0.1
        assert result[name]["cine"]["gflop"] > 0.01
    shipped = result["shipped"]
    share = shipped["serial_share"]
    assert shipped["cines_an_hour_on_16_cores"] * shipped["one_core_s"] == pytest.approx(
        3600 / (share + (1 - share) / 16)
    )
    assert result["against"]["times_as_fast"] == {"command_s": 3, "further_s": 1, "fp32_step_s": 0.5}
    assert launched == [
        (None, None),
        (None, ROOT),
        (str(tmp_path / "segmenter"), None),
        (str(tmp_path / "u-net"), None),
    ]
    assert (tmp_path / "dice_minutes.png").exists()


def test_a_checkout_is_timed_in_processes_of_its_own(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts" / "__init__.py").touch()
    (tmp_path / "scripts" / "cli.py").write_text("def main(words):\n    print(*words[:3], file=open('calls', 'a'))")
    timed = time_cine({"dataset_dir": "it's {a}"}, tmp_path)
    assert (tmp_path / "calls").read_text().splitlines() == ["segment --dataset_dir=it's {a} --output_dir"] * 3
    assert 0.001 < timed["peak_gb"] < 0.1  # of Python alone
    with refused("a timed run failed", "train"):
        time_step({}, tmp_path)
