"""The dates of a table's rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
_WITH_NAMES = tuple(order.replace("%m", month) for order in _ORDERS for month in ("%b", "%B"))
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def _by_format(cell: str) -> dict[str, str]:
    """As ISO dates, by each format that fits. A time of day is passed over."""
    text, found = " ".join(re.findall(r"\d+|[^\W\d]+", re.sub(r"[ T]\d\d?:\d\d.*", "", cell))), {}
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    for layout in (*_ORDERS, *_WITH_NAMES) if text.count(" ") == 2 else ():
        with suppress(ValueError):
            found[layout] = datetime.strptime(text, layout).date().isoformat()
    return found


def is_date(cell: str) -> bool:
    """Even with no heading that says so. A bare number is none."""
    return not cell.isdecimal() and bool(_by_format(cell))


def dates_of(cells: Sequence[str]) -> dict[str, set[str]]:
    """What each cell of a column may mean: a day, a month or a year. 03/04 is either day, unless another cell tells."""
    found = {cell: _by_format(cell) for cell in set(cells)}
    shared = {layout for layout in _ORDERS if all(layout in own for own in found.values() if own)}
    dates = {cell: {own[layout] for layout in own.keys() & shared or own} for cell, own in found.items()}
    for cell in (cell for cell, own in found.items() if not own):
        if re.fullmatch(r"(19|20)\d\d(-\d\d)?", cell):
            dates[cell] = {cell}
        elif serial := re.fullmatch(r"(\d{5})([.,]\d+)?", cell):
            dates[cell] = {(_SPREADSHEET_EPOCH + timedelta(int(serial[1]))).isoformat()}
    return dates


def is_same_day(first: str, second: str) -> bool:
    """Either may be only a year or a month."""
    return first.startswith(second) or second.startswith(first)
