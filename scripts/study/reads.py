"""Two reads of the same subjects, side by side."""

from typing import NamedTuple

from ..measures.table import BODY_SURFACE, HEART_RATE, Measurement, every_measurement
from .subjects import Subject, Subjects, is_corrected


class ReadPairs(NamedTuple):
    """The subjects that both reads accepted, and why the others are left out."""

    pairs: list[tuple[Subject, Subject]]
    left_out: dict[str, list[str]]

    @classmethod
    def of(cls, first: Subjects, second: Subjects) -> "ReadPairs":
        found = cls([], {"With no numbers": sorted({str(fault.subject) for fault in first.left_out})})
        for name, subject in sorted(first.by_name.items()):
            by_read = ((first.read, subject), (second.read, second.by_name[name]))
            if excluding := [read for read, x in by_read if x.excluded]:
                found.left_out.setdefault(f"Excluded in {' and '.join(excluding)}", []).append(name)
            elif lacking := [read for read, x in by_read if not x.row["accepted"]]:
                found.left_out.setdefault(f"Not accepted in {' or '.join(lacking)}", []).append(name)
            else:
                found.pairs.append((subject, second.by_name[name]))
        return found

    @property
    def same_masks(self) -> int:
        """The pairs in which neither read changed anything."""
        return sum(not (first.row["edited"] or second.row["edited"]) for first, second in self.pairs)

    def _with(self, column: str) -> list[tuple[Subject, Subject]]:
        return [pair for pair in self.pairs if all(subject.row.get(column) is not None for subject in pair)]

    def both_automatic(self, measurement: Measurement) -> int:
        """The pairs in which neither read changed this value."""
        column = measurement.column
        return sum(not any(is_corrected(subject, column) for subject in pair) for pair in self._with(column))

    def values(self, structures: list[str]) -> dict[Measurement, list[tuple[float, float]]]:
        """The second read's and the first's, of all that a reader draws."""
        drawn = (x for x in every_measurement(structures) if x not in (HEART_RATE, BODY_SURFACE))
        return {
            x: [(second.row[x.column], first.row[x.column]) for first, second in pairs]
            for x in drawn
            if (pairs := self._with(x.column))
        }
