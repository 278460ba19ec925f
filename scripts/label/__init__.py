"""Working inside MONAI Label. Only `app` imports it."""

import os

from ..bundle.settings import current_config


def studies() -> str | None:
    """The study folder, if MONAI Label started this training: it sets the variable and lists the labelled cases."""
    listed = current_config().get("train", {}).get("dataset", {}).get("data")
    return os.environ.get("MONAI_LABEL_STUDIES") if isinstance(listed, list) else None


def models_folder(studies: str | None, bundle_root: str) -> str | None:
    """Under MONAI Label, a run starts from the bundle's own weights, and replaces them."""
    return studies and os.path.join(bundle_root, "models")
