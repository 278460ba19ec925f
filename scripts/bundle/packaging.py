"""Writing a bundle folder for MONAI Label or the model zoo."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import yaml
from torch import nn

from ..core.anatomy import HEART
from ..core.faults import InputError
from ..core.files import as_path, bundle_root, read_json, weights_path, write_json
from ..inference.model import Model
from ..inference.stored import NETWORKS

log = logging.getLogger("uavit")

ZOO_LIMIT_BYTES = 25_000_000
_NOT_CODE = shutil.ignore_patterns("__pycache__", "configs", "models", "docs")


def _fit_training_config(path: Path, description: dict[str, Any], network: nn.Module) -> None:
    """`monai.bundle.load` builds the network from `train.json`, and further training takes its other settings."""
    definition = dict(network.definition)  # type: ignore[arg-type]
    target = {"_target_": f"scripts.networks.{NETWORKS[definition.pop('name')]}"}
    config = read_json(path) | description["preprocessing"] | description["prediction"]
    config["label_order"] = ",".join(description["label_order"])
    if target.items() <= config["network_def"].items():  # keep the ids that the Segmenter's settings go by
        for key, value in config["network_def"].items():
            if isinstance(value, str) and value.startswith("@"):
                config[value[1:]], definition[key] = definition[key], value
    write_json(path, config | {"network_def": target | definition})


def _fit_metadata(path: Path, structures: Sequence[str]) -> None:
    """MONAI Label takes its segments from here."""
    metadata, names = read_json(path), ["background", *structures]
    if structures != list(HEART):
        metadata["task"] = f"Segmentation of {', '.join(structures)}"
        metadata["image_classes"] = "MRI, one channel, scaled to 0..1"
        metadata["label_classes"] = ", ".join(f"{value} {name}" for value, name in enumerate(names))
        metadata["pred_classes"] = f"{len(names)} channels of logits: {', '.join(names)}"
    channels = {"num_channels": len(names), "channel_def": dict(enumerate(names))}
    metadata["network_data_format"]["outputs"]["pred"] |= channels
    write_json(path, metadata)


def _licence(root: Path) -> str:
    """Beside the configs in a checkout or a bundle; with the package's metadata once installed."""
    if (root / "LICENSE").is_file():
        return (root / "LICENSE").read_text(encoding="utf-8")
    return distribution("uavit").read_text("licenses/LICENSE") or ""


def _own_card(description: dict[str, Any]) -> str:
    """The shipped weights' card, with its scores, would be untrue of a user's own."""
    facts = "".join(
        f"| {key} | {value} |\n" for key, value in description["training"].items() if key != "labeled_frames"
    )
    return (
        "# Model card\n\nA uavit model that finds "
        f"{', '.join(description['structures'])}. For research only. Weights that were trained on ACDC, or from the "
        f"shipped ones, carry the terms in `data_license.txt`.\n\n| Training | |\n|---|---|\n{facts}"
    )


def _list_as_large(bundle: Path, size: int) -> None:
    digest = hashlib.md5((bundle / "models" / "model.pt").read_bytes(), usedforsecurity=False).hexdigest()
    entry = {"path": "models/model.pt", "url": "", "hash_val": digest, "hash_type": "md5"}
    (bundle / "large_files.yml").write_text(yaml.safe_dump({"large_files": [entry]}), encoding="utf-8")
    log.warning(
        "model.pt has %.0f MB, above the zoo's 25. MONAI Label takes the folder as it is. For the zoo, host the file, "
        "enter its url in large_files.yml, and leave it out of what you submit.",
        size / 1e6,
    )


def write_bundle(folder: str | Path, checkpoint: str | Path | None = None) -> Path:
    """Copy the code, configs and docs to a new or empty `folder`, with the shipped weights or `checkpoint`."""
    root, target = Path(bundle_root()), as_path(folder)
    weights = weights_path(root / "models" if checkpoint is None else checkpoint)
    model = Model.load(weights)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target}: already holds something; name a new or empty folder")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".part-") as scratch:
            draft = Path(scratch, "bundle")
            shutil.copytree(Path(__file__).parents[1], draft / "scripts", ignore=_NOT_CODE)
            for part in ("configs", "docs"):
                shutil.copytree(root / part, draft / part)
            (draft / "LICENSE").write_text(_licence(root), encoding="utf-8")
            saved, description = model.save(draft / "models"), model.description  # in today's format
            _fit_training_config(draft / "configs" / "train.json", description, model.network)
            _fit_metadata(draft / "configs" / "metadata.json", description["label_order"])
            if checkpoint is not None:
                (draft / "docs" / "README.md").write_text(_own_card(description), encoding="utf-8")
            if (size := saved.stat().st_size) > ZOO_LIMIT_BYTES:
                _list_as_large(draft, size)
            target.mkdir(exist_ok=True)
            for path in draft.iterdir():
                path.rename(target / path.name)
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror or error}") from error
    return target
