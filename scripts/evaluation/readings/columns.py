"""Which measurement each column of a table holds. A column of chambers or units makes that depend on the row."""

import re
from collections.abc import Mapping, Sequence

from ...core.faults import InputError
from ...measures.table import Measurement
from .headings import Ambiguous, is_index, is_other_chamber, meaning, named, parse, split_unit, words_of
from .numbers import is_empty
from .sheets import Row
from .tables import Table

_QUALIFIES = re.compile(
    r"(cardiac |heart )?(chamber|ventri[ck]\w+|side|structure|cavity)( name| id| label| type)?|"
    r"units?|(bsa )?indexed( to bsa)?"
)
_OF_PEOPLE = re.compile(r"read|observer|rater|initials|name|patient|subject|\b(id|by)\b|group|diagnos|pathol|disease")
_ANSWERS = {"yes": "indexed", "y": "indexed", "true": "indexed", "l": "left", "r": "right"}


class Columns:
    """`roles` has what the user said that columns are."""

    def __init__(self, table: Table, measurements: Sequence[Measurement], roles: Mapping[int, str]) -> None:
        self.table, self.measurements = table, measurements
        self.given = {place: m for place, role in roles.items() for m in measurements if m.column.lower() == role}
        others = [place for place in table.places if place not in roles]
        self.headed = [place for place in others if named(table.header.at(place), measurements)]
        self.qualifiers = [place for place in others if _QUALIFIES.fullmatch(words_of(table.header.at(place)))]
        self.qualifiers += [place for place, role in roles.items() if role == "chamber"]
        self.free = [place for place in others if place not in (*self.headed, *self.qualifiers)]
        self.measured = sorted([*self.headed, *self.given])
        self._by_labels: dict[tuple[str, ...], dict[int, Measurement]] = {}
        self._refuse_body_mass()
        self._refuse_other_sections()
        self._refuse_unnamed_chambers()

    def _fault(self, place: int, cause: object) -> InputError:
        name, heading = self.table.name(place), self.table.header.at(place)
        example = named(heading, self.measurements)[0].column
        return InputError(f'{heading!r} {cause}; say what it is, as in --columns "{name}={example}" or "{name}=ignore"')

    def _meaning(self, place: int, labels: Sequence[str] = (), notes: Sequence[str] = ()) -> Measurement | None:
        group, titles = self.table.context(place)
        try:
            return meaning(self.table.header.at(place), [*labels, *group], [*notes, *titles], self.measurements)
        except Ambiguous as cause:
            raise self._fault(place, cause) from None

    def _refuse_body_mass(self) -> None:
        headings = " ".join(self.table.header.cells).lower()
        for place in self.headed if "weight" not in headings else ():
            among_body = "height" in headings or (place == self.headed[0] and re.search(r"\b(age|sex|bmi)\b", headings))
            if among_body and words_of(self.table.header.at(place)) == "mass" and not self.table.context(place)[0]:
                raise self._fault(place, "stands with a height, an age or a sex, and may be the body's")

    def _refuse_other_sections(self) -> None:
        """A footnote, a section's title or a second header may change what a column holds."""
        for row in self.table.rows if self.headed else ():
            cells = list(filter(None, row.cells))
            has_numbers = any(re.search(r"\d", words_of(row.at(n)).replace("m2", "")) for n in self.measured)
            is_remark = len(cells) == 2 and any(row.cells[self.measured[-1] + 1 :])  # on the row's subject
            is_note = len(cells) <= 2 and not has_numbers and not is_remark
            for place in self.headed:
                cell, heading = row.at(place), self.table.header.at(place)
                is_heading = re.match(r"[^\W\d]", cell) and named(cell, self.measurements)
                if is_heading and parse(cell) != parse(heading):
                    raise InputError(f"line {row.line} is the header of a second table; give each a file of its own")
                if is_note and self._meaning(place, notes=cells) != self._meaning(place):
                    raise self._fault(place, f"may change its meaning with line {row.line}, {' '.join(cells)!r}")

    def _refuse_unnamed_chambers(self) -> None:
        """Under an unknown heading, RV may be the chamber that was measured, or where a pacing lead lies."""
        have_sides = all(parse(self.table.header.at(place)).side for place in self.headed)
        for place in self.free:
            cells = (
                x for x in set(self.table.column(place)) if is_index(x) or (not have_sides and is_other_chamber(x))
            )
            cell, name = min(cells, default=None), self.table.name(place)
            if cell and not _OF_PEOPLE.search(name.lower()):
                raise InputError(
                    f"the column {name!r} has {cell!r}, which may say what its row's readings are of; "
                    f'add --columns "{name}=chamber" or "{name}=ignore"'
                )

    def _labels(self, row: Row) -> tuple[str, ...]:
        """A code or a gap keeps its heading, so that `Chamber 2` is not understood."""
        cells = ((self.table.header.at(n), row.at(n)) for n in self.qualifiers if self.table.column(n))
        return tuple(
            f"{head} {cell or 'empty'}" if re.fullmatch(r"\d*", cell) else _ANSWERS.get(cell.lower(), cell)
            for head, cell in cells
        )

    def of_row(self, row: Row) -> dict[int, Measurement]:
        """By their places. A column of what uavit does not measure is not among them."""
        if (labels := self._labels(row)) not in self._by_labels:
            found = {place: self._meaning(place, labels) for place in self.headed} | self.given
            self._by_labels[labels] = self._checked({place: m for place, m in sorted(found.items()) if m})
        return self._by_labels[labels]

    def _checked(self, found: dict[int, Measurement]) -> dict[int, Measurement]:
        first: dict[Measurement, int] = {}
        for place, measurement in found.items():
            if first.setdefault(measurement, place) != place:
                both = " and ".join(self.table.header.at(n) for n in (first[measurement], place))
                option = f'--columns "{self.table.name(place)}=ignore"'
                raise InputError(f"{both} both give {measurement.label}; leave one out, as in {option}")
        self._refuse_run_on(found)
        return found

    def _refuse_run_on(self, found: Mapping[int, Measurement]) -> None:
        """In `RV EDV;ESV;EF`, or under one centred `RV`, all may be the right ventricle's."""
        right = {place: m.column[3:] for place, m in found.items() if m.column.startswith("rv_")}
        left = {place: m.column[3:] for place, m in found.items() if m.column.startswith("lv_")}
        if not right or set(right.values()) & set(left.values()):
            return
        is_labelled = any(self.table.context(place)[0] for place in right)
        for place, quantity in left.items():
            if place in self.given or parse(self.table.header.at(place)).side or self.table.context(place)[0]:
                return
            if (is_labelled or place > min(right)) and any(m.column == f"rv_{quantity}" for m in self.measurements):
                raise self._fault(place, "names no ventricle, and stands with the right one's columns")

    def roles(self) -> dict[int, str]:
        """In words, for each column that is used or that might have been."""
        roles = dict.fromkeys(self.qualifiers, "what the row's readings are of")
        for place in self.measured:
            found = (self.of_row(row).get(place) for row in self.table.rows if not is_empty(row.at(place)))
            unit = split_unit(self.table.header.at(place))[1]
            scaled = f", times {unit.factor:g}" if unit and unit.factor != 1 else ""
            words = (
                f"{m.label} in {m.unit}{scaled}" if m else "not used: of a chamber that uavit has no such value for"
                for m in found
            )
            roles[place] = "; ".join(dict.fromkeys(words)) or "empty"
        return roles
