"""Which weights made a result."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from .files import weights_path


class WeightsId(NamedTuple):
    file: str
    digest: str  # the start of its SHA-256

    @classmethod
    def of(cls, checkpoint: str | Path) -> "WeightsId":
        path = weights_path(checkpoint)
        return cls(str(path.resolve()), hashlib.sha256(path.read_bytes()).hexdigest()[:16])

    @classmethod
    def parse(cls, text: str | None) -> "WeightsId | None":
        """From `FILE (DIGEST)`, as a record stores it."""
        if not text:
            return None
        file, _, digest = text.removesuffix(")").rpartition(" (")
        return cls(file, digest)

    def __str__(self) -> str:
        return f"{self.file} ({self.digest})"
