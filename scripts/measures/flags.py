"""A subject's flags, from its files, its frames and its measurements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.anatomy import VENTRICLES
from ..core.flags import Flag, Kind, When, by_priority
from .beat import Moment
from .cardiac.flags import beat_flags, missed_ends, unsure_ends
from .intervals import HIGH_DOUBT
from .record import Calibration, Record
from .suspects import Suspect, placed, suspects
from .table import Measurement, from_masks
from .view import View

ADULT_KG = 60  # the plausible volumes and masses are those of adults, and shrink with the weight below this


def _missing(moment: Moment) -> list[Flag]:
    """Every heart has both ventricles, whatever the weights' labels showed."""
    return [Flag(Kind.MISSING, name) for name in VENTRICLES if moment.frame.voxels.get(name) == 0]


def _lost_in_the_beat(view: View) -> Iterator[Flag]:
    """The frame in which the network lost a ventricle may be the true ES. A person may draw only some frames."""
    predicted = [moment for moment in view.curve if moment.frame.doubt is not None]
    for name in VENTRICLES:
        lost = [When(None, moment.number) for moment in predicted if moment.frame.voxels.get(name) == 0]
        if lost and all(moment.frame.voxels[name] for moment in view.phases.values()):
            yield Flag(Kind.LOST, name, frames=tuple(lost))


def _of_frames(view: View) -> list[Flag]:
    """What is so at both ED and ES is one flag."""
    found: dict[str, Flag] = {}
    for when, moment in view.phases.items():
        for flag in by_priority([*moment.frame.flags, *_missing(moment), *missed_ends(view, moment)]):
            earlier = found.get(str(flag), flag)
            found[str(flag)] = replace(flag, frames=(*earlier.frames, when))
    return list(found.values())


def _stray_pieces(view: View) -> Iterator[Flag]:
    """A slip in a frame that is not measured still spoils the curve."""
    measured = [moment.key for moment in view.phases.values()]
    for moment in (moment for moment in view.curve if moment.key not in measured and moment.record.automatic_frames):
        pieces = (flag for flag in moment.frame.flags if flag.kind is Kind.ISLAND)
        yield from (replace(flag, frames=(When(None, moment.number),)) for flag in pieces)


def _to_make_usual(flag: Flag, measurement: Measurement, usual: float, view: View) -> Flag:
    """At the slice that is likeliest to bring a measurement towards its `usual` value."""
    phases = {when.phase: (when, moment) for when, moment in view.phases.items()}
    parts = [phases.get(volume.phase) or next(iter(phases.values())) for volume in measurement.volumes]
    structures = measurement.volumes[0].structures
    volumes = [sum(moment.volume(name) or 0 for name in structures) for _, moment in parts]

    def gain(suspect: Suspect) -> float:
        changed = [ml + suspect.change * (when == suspect.when) for ml, (when, _) in zip(volumes, parts, strict=True)]
        if min(changed) <= 0:
            return 0
        return abs(measurement.formula(*volumes) - usual) - abs(measurement.formula(*changed) - usual)

    return placed(flag, suspects(dict(parts), structures[:1]), gain)


def _implausible(row: Mapping[str, Any], view: View) -> Iterator[Flag]:
    body = min(1.0, view.curve[0].record.facts.get("weight_kg", ADULT_KG) / ADULT_KG)
    for measurement in from_masks(view.structures):
        if (value := row.get(measurement.column)) is None or not measurement.plausible:
            continue
        limits = [limit if measurement.unit == "%" else limit * body for limit in measurement.plausible]
        if not limits[0] <= value <= limits[1]:
            values = {"label": measurement.label, "value": value, "unit": measurement.unit}
            yield _to_make_usual(Flag(Kind.IMPLAUSIBLE, values=values), measurement, sum(limits) / 2, view)


def _high_doubt(view: View) -> Flag:
    """In the frame that is doubted most, at the slice with most at stake for its structure."""
    when, moment = max(view.phases.items(), key=lambda phase: phase[1].frame.doubt or 0)
    candidates = suspects({when: moment}, view.structures)
    return placed(Flag(Kind.HIGH_DOUBT), candidates, lambda x: abs(x.change) / (moment.volume(x.structure) or 1))


def subject_flags(
    row: Mapping[str, Any], view: View, records: Sequence[Record], calibration: Calibration | None
) -> list[Flag]:
    """The most urgent first, and the notes last."""
    flags = [flag for record in records for flag in record.flags]
    if (row["doubt"] or 0) > (calibration["high_doubt"] if calibration else HIGH_DOUBT):
        flags.append(_high_doubt(view))
    if view.beat:
        flags += beat_flags(view.beat)
    flags += [*view.flags, *_of_frames(view), *_lost_in_the_beat(view), *_stray_pieces(view)]
    return by_priority([*flags, *_implausible(row, view), *unsure_ends(view)])
