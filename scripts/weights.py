"""Which weights made a result."""

from typing import NamedTuple


class WeightsId(NamedTuple):
    file: str
    digest: str  # the start of its SHA-256

    @classmethod
    def parse(cls, text: str | None) -> "WeightsId | None":
        """From `FILE (DIGEST)`, as a record stores it."""
        if not text:
            return None
        file, _, digest = text.removesuffix(")").rpartition(" (")
        return cls(file, digest)

    def __str__(self) -> str:
        return f"{self.file} ({self.digest})"
