"""The model zoo's checks, on the folder that `uavit bundle` writes."""

import json
import sys
import tomllib

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from monai.apps import check_hash
from monai.bundle import ConfigWorkflow, ckpt_export, load, onnx_export, verify_metadata, verify_net_in_out

import scripts
from scripts.bundle.packaging import write_bundle
from scripts.inference import load_network
from scripts.scans.reading import read_scan

from ..helpers import ACDC, CONFIGS, DATA, ROOT, bundle_command, needs_data, refused, shell, train
from ..phantoms import phantom


@pytest.fixture(scope="module", params=["shipped", "own"])
def bundle(request, trained, tmp_path_factory):
    return write_bundle(tmp_path_factory.mktemp("zoo") / "uavit", trained if request.param == "own" else None)


def files(bundle):
    configs = bundle / "configs"
    return {
        "config_file": str(configs / "inference.json"),
        "meta_file": str(configs / "metadata.json"),
        "bundle_root": str(bundle),
    }


def slices(size):
    """A real slice, or a phantom's where there is no real data."""
    image = (
        read_scan(ACDC / "patient028" / "patient028_frame01.nii.gz").voxels[0, 4]
        if ACDC.is_dir()
        else phantom(0)[0][..., 2]
    )
    return torch.nn.functional.interpolate(torch.tensor(image / image.max())[None, None].float(), size)


def test_layout_and_size(bundle):
    required = ["LICENSE", "configs/metadata.json", "configs/inference.json", "models/model.pt", "docs/README.md"]
    assert [name for name in required if not (bundle / name).stat().st_size] == []
    assert (bundle / "models" / "model.pt").stat().st_size <= 50_000_000
    large = [path for path in bundle.rglob("*") if path.stat().st_size > 25_000_000]
    listing = bundle / "large_files.yml"
    listed = yaml.safe_load(listing.read_text())["large_files"] if listing.exists() else []
    assert [bundle / entry["path"] for entry in listed] == large
    shipped = (bundle / "docs" / "README.md").read_bytes() == (ROOT / "docs" / "README.md").read_bytes()
    assert large == [bundle / "models" / "model.pt"] * shipped
    assert all(check_hash(bundle / entry["path"], entry["hash_val"], entry["hash_type"]) for entry in listed)
    metadata = json.loads((bundle / "configs" / "metadata.json").read_text())
    assert metadata["version"] == scripts.__version__
    assert metadata["version"] in metadata["changelog"]
    with refused("already holds"):
        write_bundle(bundle, bundle / "models")


def test_metadata_asks_for_what_pip_installs():
    metadata = json.loads((CONFIGS / "metadata.json").read_text())
    own = {"torch": "pytorch_version", "monai": "monai_version", "numpy": "numpy_version"}
    named = metadata["required_packages_version"] | {name: metadata[key] for name, key in own.items()}
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert named == dict(line.split(">=") for line in required)


@needs_data
def test_metadata_meets_the_schema():
    verify_metadata(meta_file=str(CONFIGS / "metadata.json"), filepath=str(DATA / "meta_schema_20240725.json"))


def test_network_in_and_out(bundle):
    verify_net_in_out(net_id="network_def", device="cpu", n=5, **files(bundle))


@pytest.mark.parametrize("kind", ["train", "inference"])
def test_properties(bundle, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flow = ConfigWorkflow(
        str(bundle / "configs" / f"{kind}.json"),
        workflow_type=kind,
        bundle_root=str(bundle),
        **{"pretrained": False} if kind == "train" else {},
    )
    flow.initialize()
    assert flow.check_properties() == []
    assert list(tmp_path.iterdir()) == []


def test_torchscript_and_onnx_give_the_eager_output(bundle, tmp_path):
    eager = load_network(bundle / "models")
    ckpt_export(filepath=str(tmp_path / "model.ts"), **files(bundle))
    scripted = torch.jit.load(tmp_path / "model.ts")
    for size in ((144, 144), (160, 400)):
        torch.testing.assert_close(scripted(slices(size)), eager(slices(size)), atol=1e-3, rtol=1e-3)
    onnx_export(
        net_id="network_def",
        filepath=str(tmp_path / "model.onnx"),
        ckpt_file=str(bundle / "models" / "model.pt"),
        input_shape=[1, 1, 144, 144],
        use_trace=True,
        **files(bundle),
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [logits] = session.run(None, {session.get_inputs()[0].name: slices((144, 144)).numpy()})
    np.testing.assert_allclose(logits, eager(slices((144, 144))).detach(), atol=1e-3, rtol=1e-3)


def assert_load_opens(bundle):
    network = load(bundle.name, bundle_dir=bundle.parent, source="local", device="cpu").eval()
    assert torch.equal(network(slices((64, 64))), load_network(bundle / "models")(slices((64, 64))))


@pytest.mark.parametrize("bundle", ["own"], indirect=True)
def test_monai_load_opens_it_from_another_folder(bundle, tmp_path):
    assert_load_opens(bundle)
    loaded = f"monai.bundle.load('uavit', bundle_dir={str(bundle.parent)!r})"
    code = f"import monai, inspect; print(inspect.getfile(type({loaded})))"
    result = shell([sys.executable, "-c", code], cwd=tmp_path)
    assert str(bundle / "scripts" / "networks") in result.stdout, result.stderr


def test_a_bundle_of_another_network_opens_and_trains_on(pair, tmp_path):
    run = train(pair, tmp_path / "run", ["paper.json", "networks/enet.json"])
    bundle = write_bundle(tmp_path / "uavit", run)
    assert_load_opens(bundle)
    settings = {"dataset_dir": str(pair), "output_dir": str(tmp_path / "again"), "epochs": 1, "steps_per_epoch": 1}
    flow = ConfigWorkflow(str(bundle / "configs" / "train.json"), initial_weights=str(run), **settings)
    flow.initialize()
    flow.run()
    assert json.loads((tmp_path / "again" / "model.json").read_text())["network"]["name"] == "enet"


@pytest.mark.parametrize("bundle", ["shipped"], indirect=True)
def test_it_runs_from_another_folder(bundle, pair, tmp_path):
    config = bundle / "configs" / "inference.json"
    command = bundle_command("inference", config, dataset_dir=pair / "b.nii", output_dir="out")
    result = shell(command, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert str(bundle / "models" / "model.pt") in result.stdout
    assert len(list(tmp_path.glob("out/*_seg.nii.gz"))) == 1


def test_weights_with_a_stack_transformer_are_bundled_without_it(tmp_path):
    stored = ROOT / "tests" / "stored" / "version3" / "model"
    kept = {key: value for key, value in torch.load(stored / "model.pt").items() if not key.startswith("stack.")}
    torch.testing.assert_close(torch.load(write_bundle(tmp_path / "b", stored) / "models" / "model.pt"), kept)
