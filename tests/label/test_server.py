"""The labelling loop against the real MONAI Label server, over HTTP. Run by `make test-label`."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pytest
import SimpleITK as sitk

from ..helpers import rows, save, segment, shell
from ..phantoms import phantom
from ..scans.test_geometry import oblique, with_header

PATIENCE_S = 300


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return result


@contextmanager
def server(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = os.environ | {"MONAI_LABEL_RELOAD_APP_LIB": "false", "OMP_NUM_THREADS": "1"}
    with (
        (folder / "server.log").open("w") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client,
    ):
        words = [sys.executable, "-m", *map(str, command), "--port", str(port)]
        process = subprocess.Popen(words, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)

        def answers():
            assert process.poll() is None, (folder / "server.log").read_text()[-3000:]
            try:
                return client.get("/info/").is_success
            except httpx.ConnectError:
                return False

        try:
            until(answers)
            yield client
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def studies(tmp_path):
    """Four scans: one with ACDC's kind of header, and one so noisy that it must be the most uncertain."""
    folder = tmp_path / "studies"
    for name, seed in (("a", 40), ("b", 41)):
        save(folder / f"{name}.nii.gz", phantom(seed)[0], oblique(seed, (2, 2, 10)))
    with_header(folder / "c.nii.gz", (-1, -1, 1), (2, 2, 10), array=phantom(42)[0])
    save(folder / "noisy.nii.gz", phantom(43)[0] + np.random.default_rng(0).normal(0, 250, phantom(43)[0].shape))
    return folder


def infer(client, name, folder):
    response = client.post(
        "/infer/uavit", params={"image": name, "output": "image"}, data={"params": '{"result_extension": ".nrrd"}'}
    )
    assert response.is_success, response.text
    (folder / "result.nrrd").write_bytes(response.content)
    return sitk.ReadImage(folder / "result.nrrd")


def assert_serves_the_commands_masks(client, studies, weights, out):
    segment(studies, out, weights, device="cpu")
    for name in "ac":
        served, scan = infer(client, name, out), sitk.ReadImage(studies / f"{name}.nii.gz")
        assert (
            np.mean(
                sitk.GetArrayFromImage(served) != sitk.GetArrayFromImage(sitk.ReadImage(out / f"{name}_seg.nii.gz"))
            )
            < 1e-4
        )
        for ours, theirs in (
            (served.GetSpacing(), scan.GetSpacing()),
            (served.GetOrigin(), scan.GetOrigin()),
            (served.GetDirection(), scan.GetDirection()),
        ):
            assert ours == pytest.approx(theirs, abs=1e-3)
    return sitk.GetArrayFromImage(served)


def submit(client, name, folder):
    label = sitk.GetImageFromArray(phantom(40)[1].T)
    label.CopyInformation(infer(client, name, folder))
    sitk.WriteImage(label, folder / "label.nii.gz")
    files = {"label": ("label.nii.gz", (folder / "label.nii.gz").read_bytes())}
    assert client.put("/datastore/label", params={"image": name}, data={"params": "{}"}, files=files).is_success


def finished(client, task):
    return (status := client.get(f"/{task}/").json()).get("status") in ("DONE", "ERROR") and status


def train(client, epochs):
    """As Slicer's button does: with every option of `/info`, and of a list its first item."""
    options = client.get("/info/").json()["trainers"]["uavit"]["config"]
    chosen = {key: value[0] if isinstance(value, list) else value for key, value in options.items()}
    assert chosen["run_id"] == ""
    assert client.post("/train/uavit", json=chosen | {"max_epochs": epochs}).is_success


def test_the_stock_app(trained, studies, tmp_path):
    assert (
        shell(
            [
                sys.executable,
                "-m",
                "monailabel.main",
                "apps",
                "--download",
                "--name",
                "monaibundle",
                "--output",
                tmp_path,
            ]
        ).returncode
        == 0
    )
    bundle = tmp_path / "monaibundle" / "model" / "uavit"
    assert shell([sys.executable, "-m", "uavit", "bundle", bundle, "--checkpoint", trained]).returncode == 0
    conf = {
        "models": "uavit",
        "zoo_source": "local",
        "sam2": "false",
        "epistemic_model": "uavit",
    }
    command = [
        "monailabel.main",
        "start_server",
        "--host",
        "127.0.0.1",
        "--app",
        tmp_path / "monaibundle",
        "--studies",
        studies,
    ]
    with server([*command, *(word for item in conf.items() for word in ("--conf", *item))], tmp_path) as client:
        assert client.get("/info/").json()["models"]["uavit"]["labels"] == {"rv": 1, "myo": 2, "lv": 3}
        before = assert_serves_the_commands_masks(client, studies, trained, tmp_path / "before")

        assert until(lambda: finished(client, "scoring"))["status"] == "DONE"  # the server starts it by itself
        scans = client.get("/datastore/", params={"output": "all"}).json()["objects"]
        assert all(0 < scan["image"]["info"]["epistemic_entropy"] < np.log(4) for scan in scans.values())

        submit(client, "a", tmp_path)
        train(client, 2)
        status = until(lambda: finished(client, "train"))
        assert status["status"] == "DONE", status["details"]
        [run] = tmp_path.glob("runs/*")
        log = (run / "log.txt").read_text()
        assert re.search(r"Labelled: 1 patients.*\n.*Unlabelled: 3 patients", log)
        assert all(row["consistency_loss"] for row in rows(run / "history.csv"))
        assert float(rows(run / "history.csv")[0]["supervised_loss"]) < float(
            rows(trained / "history.csv")[0]["supervised_loss"]
        )
        assert [path.read_bytes() for path in bundle.glob("models/previous/*/model.pt")] == [
            (trained / "model.pt").read_bytes()
        ]
        assert (assert_serves_the_commands_masks(client, studies, run, tmp_path / "after") != before).any()

        train(client, 500)
        until(lambda: "Epoch: 1/500" in json.dumps(client.get("/train/").json()))
        assert client.delete("/train/").json()["status"] == "STOPPED"
        assert (bundle / "models" / "model.pt").read_bytes() == (run / "model.pt").read_bytes()


def test_our_app_offers_the_scan_that_select_chooses(trained, studies, tmp_path):
    with server(
        ["uavit.label", "--studies", studies, "--app", tmp_path / "app", "--checkpoint", trained], tmp_path
    ) as client:

        def scored(weights):
            scans = client.get("/datastore/", params={"output": "all"}).json()["objects"]
            infos = {name: scan["image"]["info"] for name, scan in scans.items() if not scan["labels"]}
            return all(info.get("doubt_ts") == int(weights.stat().st_mtime) for info in infos.values()) and infos

        weights = tmp_path / "app" / "model" / "uavit" / "models" / "model.pt"
        assert next(iter(client.get("/info/").json()["strategies"])) == "uncertain"
        assert_serves_the_commands_masks(client, studies, trained, tmp_path / "masks")
        expected = {row["subject"]: float(row["doubt"]) for row in rows(tmp_path / "masks" / "measurements.csv")}
        assert {name: info["doubt"] for name, info in until(lambda: scored(weights)).items()} == pytest.approx(
            expected, abs=1e-3
        )
        submit(client, "a", tmp_path)
        train(client, 1)
        assert until(lambda: finished(client, "train"))["status"] == "DONE"
        infos = until(lambda: scored(weights))
        until(lambda: finished(client, "scoring"))
        kept = {path: path.stat().st_mtime_ns for path in weights.parents[1].glob(".doubts/*")}
        expected = max(infos, key=lambda name: infos[name]["doubt"])
        assert client.post("/activelearning/uncertain", json={}).json()["id"] == expected
        assert until(lambda: finished(client, "scoring"))["status"] == "DONE"  # Next Sample starts it again
        assert len(kept) == 4
        assert {path: path.stat().st_mtime_ns for path in kept} == kept
