"""Where files go, and writing them whole or not at all."""

import csv
import hashlib
import io
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from .faults import InputError, NewerFormat, WriteFailed
from .modes import PRIVATE, keep_mode

PACKAGE = __name__.partition(".")[0]  # `scripts` in a bundle, `uavit` once installed
RUNS = Path("runs")
_READ_AS_MISSING = {"NA", "N/A", "n/a", "#N/A", "#NA", "#N/A N/A", "<NA>", "NULL", "null", "None", "NaN", "nan"}


def as_path(value: object) -> Path:
    """A path from the command line, where fire turns a folder named `2024` into an int."""
    return Path(str(value)).expanduser()


def weights_path(checkpoint: str | Path) -> Path:
    """`checkpoint` is a `model.pt`, or the folder that holds one."""
    path = as_path(checkpoint)
    path = path / "model.pt" if path.is_dir() else path
    if not path.is_file():
        raise InputError("no such weights; name the model.pt that a training run wrote", path)
    return path


def bundle_root() -> str:
    """The folder that holds `configs` and `models`: above this package in a bundle, and the package once installed."""
    package = Path(__file__).resolve().parents[1]
    return str(package if (package / "configs").is_dir() else package.parent)


def output_folder(output_dir: str | Path | None, prefix: str = "") -> Path:
    """`output_dir`, or else a new folder under `runs`, named after the time. It is not created."""
    if output_dir is not None:
        return as_path(output_dir)
    name = prefix + time.strftime("%Y-%m-%d_%H-%M-%S")
    return next(path for n in count(1) if not (path := RUNS / (name if n == 1 else f"{name}_{n}")).exists())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, which takes the place and the mode of `path` only once it is complete."""
    draft = path.with_name(f".part-{path.name}")  # a prefix, as writers choose the format by the suffix
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.unlink(missing_ok=True)
            draft.touch(PRIVATE if path.exists() else 0o666)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            keep_mode(draft, path)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WriteFailed(f"cannot be written: {error.strerror or error}", path) from error


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))  # a file's name need not be UTF-8


def file_state(path: Path) -> tuple[int, ...]:
    """Differs once a file was written again, even with its old date put back. Empty if there is no such file."""
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size


def short_digest(*parts: object) -> str:
    """Of plain values, whose `ascii` is the same in every run."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def write_json(path: Path, content: object, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, default=str) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}", path) from error


def versioned(content: Any, path: Path, kind: str, newest: int) -> dict[str, Any]:
    """`content`, read from `path`, if it is a stored `kind` in a format that this version knows."""
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise InputError(f"not a uavit {kind}", path)
    if content["format_version"] > newest:
        raise NewerFormat(f"{path}: format {content['format_version']} is from a newer uavit; upgrade to open it")
    return content


def _cell(value: object) -> object:
    """A leading quote keeps as text what a spreadsheet would run as a formula, or pandas or R take for missing."""
    if isinstance(value, str) and (value.startswith(("=", "+", "-", "@", "\t", "\r")) or value in _READ_AS_MISSING):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write `columns` of `rows`; a value that is `None` or absent is left empty."""
    write_text(path, csv_text([columns, *(map(row.get, columns) for row in rows)]))
