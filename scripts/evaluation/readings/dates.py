"""The dates of a table's rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
_WITH_NAMES = tuple(order.replace("%m", month) for order in _ORDERS for month in ("%b", "%B"))
_BARE_NUMBER = re.compile(r"(?!199\d$|20[0-3]\d$)\d{1,5}([.,]\d+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def _by_format(cell: str) -> dict[str, str]:
    """As ISO days or months, by each format that fits. A time of day is passed over."""
    text, found = " ".join(re.findall(r"\d+|[^\W\d]+", re.sub(r"[ T]\d\d?:\d\d.*", "", cell))), {}
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    for layout in (*_ORDERS, *_WITH_NAMES, "%m %Y", "%b %Y", "%B %Y") if re.fullmatch(r"\w+( \w+)? \d+", text) else ():
        with suppress(ValueError):
            if layout.count(" ") == text.count(" "):
                found[layout] = datetime.strptime(text, layout).strftime("%Y-%m-%d" if "%d" in layout else "%Y-%m")
    return found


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


def holds_dates(heading: str, cells: Sequence[str]) -> bool:
    """Most cells do. A bare number is a date only if it is a year of MRI's time, or under a heading that says so."""
    dates, is_headed = dates_of(cells), re.search(r"date|datum|year", heading.lower())
    dated = [cell for cell in cells if dates[cell] and (is_headed or not _BARE_NUMBER.fullmatch(cell))]
    return 2 * len(dated) > len(cells)


def is_same_day(first: str, second: str) -> bool:
    """Either may be only a year or a month."""
    return first.startswith(second) or second.startswith(first)
