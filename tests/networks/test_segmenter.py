import json
import os
import shutil

import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from monai.bundle import ConfigParser
from safetensors.torch import load_file, save_file
from torch.nn import functional as F

from scripts.inference import load_network
from scripts.networks import ENet, Segmenter, UNet
from scripts.networks.encoder import Encoder
from scripts.networks.pretrained import DINOV2_REVISION, _from_hugging_face, load_pretrained
from scripts.training import initialise

from ..helpers import CONFIGS, refused

NETWORKS = [lambda: Segmenter("test_vit", 1, grid=4), lambda: Segmenter("test_vit", 1, decoder="paper"), UNet, ENet]


@pytest.mark.parametrize("build", NETWORKS)
@pytest.mark.parametrize("size", [(32, 32), (48, 96)])
def test_any_size_gives_logits_that_use_every_weight(build, size):
    network = build()
    logits = network(torch.rand(2, 1, *size))
    assert logits.shape == (2, 4, *size)
    logits.square().sum().backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def saved(name, path, depth=1):
    """No two of its tokens or norms are alike, as they are in a new network."""
    torch.manual_seed(0)
    original = timm.create_model(name, depth=depth, img_size=64, patch_size=16).eval()
    for key, tensor in original.state_dict().items():
        if "token" in key or "norm" in key or "gamma" in key:
            tensor.uniform_(0.5, 1.5)
    torch.save(original.state_dict(), path)
    return original


@pytest.mark.parametrize(
    "name",
    [
        *("test_vit", "test_vit3", "vit_small_patch14_reg4_dinov2", "deit3_small_patch16_224"),
        *("deit_tiny_distilled_patch16_224", "aimv2_large_patch14_224"),  # a distillation token, and a patch norm
    ],
)
def test_a_local_file_gives_timms_own_features(tmp_path, name):
    original = saved(name, tmp_path / "weights.pth")
    encoder = Encoder(name, depth=1, patch=16, grid=4, drop_path=0.0).eval()
    load_pretrained(encoder, tmp_path / "weights.pth")
    slices = torch.rand(2, 1, 64, 64)
    expected = original.forward_features(((slices - encoder.mean) / encoder.std).expand(-1, 3, -1, -1))
    torch.testing.assert_close(encoder(slices).flatten(1, 2), expected[:, -16:], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("theirs", "ours", "cause"),
    [
        ("vit_small_patch14_dinov2", "vit_small_patch16_224", "no place for blocks.0.ls1.gamma"),
        ("vit_small_patch16_224", "vit_small_patch14_dinov2", "lack blocks.0.ls1.gamma"),
        ("vit_tiny_patch16_224", "vit_small_patch16_224", "another shape"),
        ("deit_tiny_distilled_patch16_224", "deit_tiny_patch16_224", "do not fit"),
    ],
)
def test_another_encoders_weights_are_refused(tmp_path, theirs, ours, cause):
    saved(theirs, tmp_path / "weights.pth")
    with refused("weights.pth", cause):
        load_pretrained(Encoder(ours, depth=1, patch=16, grid=4, drop_path=0.0), tmp_path / "weights.pth")


def test_a_file_of_weights_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"cls_token": MakesAFolder()}, tmp_path / "weights.pth")
    with refused("weights and nothing else"):
        initialise(Segmenter("test_vit", 1), tmp_path / "weights.pth")
    assert not (tmp_path / "made").exists()


def test_hugging_face_attention_is_joined_as_query_key_value():
    prefix = "encoder.layer.3.attention.attention"
    state = {f"{prefix}.{name}.bias": torch.tensor([n]) for n, name in enumerate(["key", "value", "query"])}
    assert _from_hugging_face(state)["blocks.3.attn.qkv.bias"].tolist() == [2, 0, 1]


def test_the_default_encoder_is_dinov2():
    """Its last block, against torch's own attention on the tensors of the published file."""
    try:
        file = load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors", revision=DINOV2_REVISION))
    except OSError:
        pytest.skip("facebook/dinov2-small cannot be downloaded here")
    layer = {key.removeprefix("encoder.layer.8."): value for key, value in file.items()}

    def linear(name, x):
        return F.linear(x, layer[f"{name}.weight"], layer[f"{name}.bias"])

    def norm(name, x):
        return F.layer_norm(x, (384,), layer[f"{name}.weight"], layer[f"{name}.bias"], eps=1e-6)

    x = torch.randn(1, 10, 384)
    parts = (linear(f"attention.attention.{name}", norm("norm1", x)) for name in ("query", "key", "value"))
    attended = F.scaled_dot_product_attention(*(part.view(1, 10, 6, 64).transpose(1, 2) for part in parts))
    y = x + layer["layer_scale1.lambda1"] * linear("attention.output.dense", attended.transpose(1, 2).flatten(2))
    y = y + layer["layer_scale2.lambda1"] * linear("mlp.fc2", F.gelu(linear("mlp.fc1", norm("norm2", y))))
    vit = initialise(Segmenter(), pretrained=True).eval().encoder.vit
    torch.testing.assert_close(vit.blocks[-1](x), y, atol=1e-4, rtol=1e-4)
    assert torch.equal(vit.cls_token, file["embeddings.cls_token"])


def test_bad_encoders_are_named(tmp_path):
    for name in ("resnet18", "no_such_vit", "none"):
        with refused(repr(name), "--pretrained"):
            Segmenter(name)
    save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    (tmp_path / "text.pt").write_text("not weights")
    for name, cause in (("other.safetensors", "do not fit"), ("text.pt", "not a file of weights"), ("x", "no such")):
        with refused(name, cause):
            initialise(Segmenter("test_vit"), tmp_path / name)


@pytest.mark.parametrize("pretrained", [False, "false", "None", "", True, "weights.safetensors"])
def test_only_a_pretrained_encoder_has_frozen_blocks(pretrained):
    parser = ConfigParser()
    parser.read_config(CONFIGS / "train.json")
    parser.update({"pretrained": pretrained})
    assert parser.get_parsed_content("trained_blocks") == (4 if pretrained in (True, "weights.safetensors") else None)


def test_weights_that_do_not_fit_are_an_error(trained, tmp_path):
    shutil.copy(trained / "model.pt", tmp_path)
    with refused("no model.json"):
        load_network(tmp_path)
    description = json.loads((trained / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(description | {"network": {"name": "unet"}}))
    with refused("model.pt", "does not fit"):
        load_network(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(description | {"format_version": 99}))
    with refused("newer uavit"):
        load_network(tmp_path)
    del description["preprocessing"]
    (tmp_path / "model.json").write_text(json.dumps(description))
    with refused("model.json", "lacks preprocessing"):
        load_network(tmp_path)
    with refused("checkpoint.pt", "not a flat state dict"):
        load_network(trained / "checkpoint.pt")
