"""A CSV file or a workbook as rows of text."""

import csv
import io
import logging
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...core.faults import InputError

log = logging.getLogger("uavit")

MAX_BYTES = 2**25


class Row(NamedTuple):
    line: int
    cells: list[str]

    def at(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


class Sheet(NamedTuple):
    rows: Iterator[Row]  # without the empty ones
    name: str = ""  # in a workbook
    separator: str = ""  # in a text file


def tidy(text: str) -> str:
    """A footnote's mark after a number is dropped, or NFKC would make 1551 of 155¹."""
    return " ".join(unicodedata.normalize("NFKC", re.sub(r"(?<=\d)[¹²³⁴-⁹]+$", "", text)).split())


def _filled(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    tidied = (Row(line, list(map(tidy, cells))) for line, cells in rows)
    return (row for row in tidied if any(row.cells))


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be read: {error}") from error


def _shown(cell: Any) -> str:
    """A workbook stores 58% as 0.58."""
    if isinstance(cell.value, int | float) and "%" in cell.number_format and not {'"', "\\"} & set(cell.number_format):
        return f"{100 * cell.value:.12g}%"
    return "" if cell.value is None else str(cell.value)


def _workbook(path: Path) -> list[Sheet]:
    import openpyxl  # here, as segment and measure import this module, and seldom read a workbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"oversize: a workbook may unpack to {MAX_BYTES >> 20} MiB")
    sheets = []
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that it does not know
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = list(_filled((line, map(_shown, cells)) for line, cells in enumerate(sheet.iter_rows(), 1)))
            sheets.append(Sheet(iter(rows), name=sheet.title))
    return sheets


def read_sheets(path: Path) -> list[Sheet]:
    """A workbook's sheets, or a text file as each separator would split it."""
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path.suffix} files are not read; save it as .xlsx or as CSV UTF-8")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"oversize: a table may have {MAX_BYTES >> 20} MiB")
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _workbook(path)
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged workbook makes its parsers raise
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
    if "\0" in text[:20]:
        raise InputError("not a UTF-8 table; save it as .xlsx or as CSV UTF-8")
    if "\ufffd" in text:
        log.warning("Warning: %s is not UTF-8, so names and units with other letters than A to Z are not read.", path)
    return [Sheet(_filled(_split(text, separator)), separator=separator) for separator in ",;\t|"]
