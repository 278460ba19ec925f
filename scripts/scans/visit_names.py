"""What names such as `visit2`, `baseline` and `6months` say: that they are visits, and which came first."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_DAYS = {"d": 1.0, "w": 7.0, "m": 365.25 / 12, "y": 365.25}  # by a unit's first letter
_UNIT = r"days?|w(?:ee)?ks?|mo(?:n(?:th)?)?s?|mths?|y(?:ea)?rs?"
_NUMBER = r"\d{1,4}(?:[.,]\d(?!\d))?"
_FOLLOW_UP = r"follow[_ -]?up|fu"
_COUNTED = r"visit|ses(?:sion)?|study|exam|time_?point|tp"

# These can be nothing but visits.
SURELY_A_VISIT = (
    rf"(?:visit|time_?point|{_UNIT})[_ -]?\d+|baseline|(?:{_FOLLOW_UP})(?:[_ -]?\d+)?|{_NUMBER}[_ -]?(?:{_UNIT})"
)
# A subject may be named so too, as `study7` or `V3`.
VISIT = (
    rf"{SURELY_A_VISIT}|(?:{_COUNTED})[_ -]?\d+|v\d\d?|t\d|{_NUMBER}[dwmy]|pre|post|before|after|rest|stress"
    r"|(?:19|20)\d\d[_.-]?[01]\d[_.-]?[0-3]\d"
)

_TIME = re.compile(
    r"(?<![a-z])(?:(?P<start>baseline|pre|before)"
    rf"|(?P<unit>{_UNIT}|[dwmy])(?P<sign>-)?[_ ]?(?P<amount>{_NUMBER})"
    rf"|(?<![\d.,])(?P<span>{_NUMBER})[_ -]?(?P<of>{_UNIT}|[dwmy])(?![_ -]?\d{{1,3}}(?!\d))"
    rf"|(?P<later>{_FOLLOW_UP}|post|after)(?:[_ -]?(?P<turn>\d\d?)(?![_ -]?(?:{_UNIT})|[.,]\d))?"
    rf"|(?:{_COUNTED}|v|t)[_ -]?(?P<count>\d\d?)"
    r"|(?<!\d)(?P<year>(?:19|20)\d\d)[_.-](?P<month>[01]\d))(?![a-z\d])"
)


class _Time(NamedTuple):
    scale: str  # only times on one scale can be compared, and the start with any
    value: float


def _times_in(name: str) -> Iterator[_Time]:
    for found in _TIME.finditer(name):
        if unit := found["unit"] or found["of"]:
            days = float((found["amount"] or found["span"]).replace(",", ".")) * _DAYS[unit[0]]
            yield _Time("days, perhaps before" if found["sign"] else "days", days)
        elif found["year"]:
            yield _Time("months", 12 * int(found["year"]) + int(found["month"]))
        elif found["count"]:
            yield _Time("visits", int(found["count"]))
        else:
            yield _Time("later", int(found["turn"] or 1)) if found["later"] else _Time("start", 0)


def _counts_up(first: str, second: str) -> bool:
    """Whether they differ in one small number or one year, and in nothing else. One may lack the other's folders."""
    words = (reversed(re.findall(r"\d+|[^\W\d_]+", name)) for name in (first, second))
    differing = [word for pair in zip(*words, strict=False) if pair[0] != pair[1] for word in pair]
    are_numbers = len(differing) == 2 and all(re.fullmatch(r"(19|20)?\d\d|\d", word) for word in differing)
    return are_numbers and int(differing[0]) < int(differing[1])


def named_before(first: str, second: str) -> bool:
    """Whether two names say so, by the first time in which they differ."""
    # These numbers only tell one folder's stacks apart.
    first, second = (re.sub(r"_(series|study)\d+$", "", name.lower()) for name in (first, second))
    times = [list(_times_in(name)) for name in (first, second)]
    if len(times[0]) != len(times[1]):  # one may lack a folder such as `M01`, or a word such as `followup`
        times = [listed[-min(map(len, times)) :] for listed in times]
    for one, other in zip(*times, strict=False):
        if one != other:
            return one.scale in (other.scale, "start") and one.value < other.value
    return _counts_up(first, second)
