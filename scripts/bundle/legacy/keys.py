"""Releases before 0.3 passed a scan around as a dictionary. Users' transforms and handlers may still read its keys."""

from typing import Any


def old_sample_keys(scan: Any) -> dict[str, Any]:
    keys = {key: getattr(scan, key) for key in ("grid", "facts", "flags", "digest", "blank")}
    return keys | {"path": str(scan.path), "frames": list(scan.frames)}


class OldCaseKeys:
    """Lets a handler index a `Prediction`."""

    def __getitem__(self: Any, key: str) -> Any:
        tensors = {"probabilities": self.probabilities if key == "probabilities" else None}
        tensors |= {"label": self.scan.label and self.scan.label.values}
        if tensors.get(key) is not None:
            import torch

            return torch.from_numpy(tensors[key])
        own = {"name": self.scan.name, "subject": self.scan.subject, "mask": self.mask, "uncertainty": self.uncertainty}
        own |= {} if self.file_mask is None else {"pred": self.file_mask[None]}
        return (old_sample_keys(self.scan) | own)[key]
