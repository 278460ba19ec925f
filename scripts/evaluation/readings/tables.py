"""Finding the table in a file: its header, what stands above that, and its rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from ...core.faults import InputError
from .headings import split_unit
from .numbers import is_empty
from .sheets import Row, Sheet, tidy

HEADER_WITHIN = 50  # rows
_REMARKS = r"note|comment|remark"


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    above: list[Row]  # the nearest first
    header: Row
    rows: list[Row]

    @property
    def places(self) -> range:
        return range(len(self.header.cells))

    def column(self, place: int) -> list[str]:
        """Its filled cells."""
        return [cell for row in self.rows if (cell := row.at(place))]

    def name(self, place: int) -> str:
        """What an option calls a column: its heading or, if that does not tell it from the others, its number."""
        heading = self.header.at(place)
        is_clear = (
            heading and ";" not in heading and list(map(str.lower, self.header.cells)).count(heading.lower()) == 1
        )
        return heading if is_clear else str(place + 1)

    def place(self, name: str) -> int:
        for place in self.places:
            if tidy(name).lower() in (self.name(place).lower(), str(place + 1)):
                return place
        raise InputError(
            f"it has no column {name!r}; use a heading or a number: {', '.join(map(self.name, self.places))}"
        )

    def context(self, place: int) -> tuple[list[str], list[str]]:
        """The label of the column's group, and the titles. A text reaches to the right, as a merged cell does."""
        labels, titles = [], []
        for row in self.above:
            start = next((n for n in range(place, -1, -1) if row.at(n)), None)
            if start and row.line == self.header.line - 1:
                labels.append(row.at(start))
            elif start is not None:
                titles.append(row.at(start))
            elif sum(map(bool, row.cells)) == 1 and row.line < self.header.line - 1:  # a centred title
                titles.append("".join(row.cells))
        return labels, [*titles, self.sheet.name]


def _joined(heading: str, under: str) -> str:
    (words, unit), own_unit = split_unit(under), split_unit(heading)[1]
    if unit and not words:
        return heading if unit == own_unit else f"{heading} {under}"
    return f"{under} {heading}".strip()


def _with_second_row(header: Row, rows: list[Row], is_measurement: Callable[[str], bool]) -> tuple[Row, list[Row]]:
    """A row under the header that has units, or words under the measurements alone, is a part of it."""
    pairs = list(zip_longest(header.cells, rows[0].cells, fillvalue="")) if rows else []
    under = [split_unit(cell) for heading, cell in pairs if not is_empty(cell) and is_measurement(heading)]
    beside = [cell for heading, cell in pairs if cell and heading and not is_measurement(heading)]
    are_units = all(unit and not words for words, unit in under)
    are_words = not beside and all(re.match(r"[^\W\d]|$", words) for words, _ in under)
    if not under or not (are_units or are_words):
        return header, rows
    headings, reaching = [], ""
    for heading, cell in pairs:
        reaching = heading or reaching
        headings.append(_joined(reaching, cell) if cell else heading)
    return header._replace(cells=headings), rows[1:]


def _table(sheet: Sheet, top: list[Row], index: int, is_measurement: Callable[[str], bool]) -> Table:
    above, first = top[:index][::-1], top[index]
    rows = [row for row in (*top[index + 1 :], *sheet.rows) if row.cells != first.cells]
    header, rows = _with_second_row(first, rows, is_measurement)
    if above and above[0].line == header.line - 1 and sum(map(bool, above[0].cells)) > 1:
        # A heading that is merged over two rows is stored in the upper one.
        header = header._replace(cells=[cell or above[0].at(place) for place, cell in enumerate(header.cells)])
    return Table(sheet, above, header, rows)


def find_table(sheets: Sequence[Sheet], name: str | None, is_measurement: Callable[[str], bool]) -> Table:
    """The header is the fullest of the rows that name most measurements. `name` chooses among a workbook's sheets."""
    chosen = [sheet for sheet in sheets if name is None or sheet.name.lower() == name.lower()]
    if not chosen:
        raise InputError(f"it has no sheet {name!r}")
    found = []
    for sheet in chosen:
        top = list(islice(sheet.rows, HEADER_WITHIN))
        counts = [(sum(map(is_measurement, x.cells)), sum(map(bool, x.cells))) if x.cells[1:] else (0, 0) for x in top]
        if any(measurements for measurements, _ in counts):
            found.append((max(counts), sheet, top, counts.index(max(counts))))
    if not found:
        raise InputError(
            "no row names a subject's column and a measurement's, as in `subject,LVEF (%)`; "
            'name yours with --columns "HEADING=lv_ef_percent"'
        )
    names = [sheet.name for _, sheet, _, _ in found if sheet.name]
    if len(names) > 1:
        raise InputError(f"the sheets {' and '.join(names)} each hold readings; choose one with --sheet")
    _, sheet, top, index = max(found, key=lambda own: own[0])
    return _table(sheet, top, index, is_measurement)


def refuse_shifted_rows(table: Table, is_measurement: Callable[[str], bool]) -> None:
    """A decimal comma that is not in quotes makes two cells of one, and moves all that follow."""
    named = max(place + 1 for place in table.places if table.header.at(place))
    heading, last = table.header.at(named - 1), [cell for cell in table.column(named - 1) if not is_empty(cell)]
    ends_in_words = 2 * sum(cell[0].isalpha() for cell in last) >= len(last) or re.match(_REMARKS, heading.lower())
    # Some programs end every row with a separator. Had all rows moved, the last measurement would be empty in each.
    all_trail = is_measurement(heading) and table.rows[1:] and len({len(row.cells) for row in table.rows}) == 1
    for row in table.rows if table.sheet.separator else ():
        spills = any(row.cells[named:]) or (ends_in_words and row.at(named - 1).isdecimal())
        too_long = spills or (len(row.cells) > len(table.places) and not all_trail)
        may_be_split = table.sheet.separator == "," and re.search(r",-?\d+,\d+%?,", f"{','.join(row.cells)},")
        if any(row.cells[len(table.places) :]) or (too_long and may_be_split):
            raise InputError(f"line {row.line} seems to have more cells than the header; put decimal commas in quotes")
