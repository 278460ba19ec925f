"""Where MONAI's runner enters a `config.json` that a run of 0.1 or 0.2 stored: those configs call nothing sooner."""

from typing import Any

from .bundle.settings import run_migrated


def begin(**stored_arguments: Any) -> None:
    run_migrated()
