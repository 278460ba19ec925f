"""Why a patient's frames give no value for a measurement, so that a calibration drops nobody in silence."""

from collections import defaultdict
from collections.abc import Sequence

from ..measures.intervals import estimates
from ..measures.table import Measurement, from_masks
from ..measures.view import View
from .site_agreement import Pair


def _cause(view: View, measurement: Measurement) -> str:
    for volume in measurement.volumes:
        moment, name = view.at(volume.phase), volume.structures[0]
        if not moment:
            return f"have no {volume.phase} frame"
        if moment.record.slices == 1:
            return "have one slice only"
        if not moment.frame.voxels.get(name):
            return f"have no {name}" if volume.phase == "any" else f"have no {name} at {volume.phase}"
    if not view.beat and view.flags and len(measurement.volumes) > 1:
        return f'are flagged "{view.flags[-1]}"'
    return "have no voxel size"


def omissions(ours: View, theirs: View) -> dict[str, str]:
    """By column, for each of uavit's measurements that either side lacks."""
    causes: dict[str, str] = {}
    for whose, view in (("uavit's masks", ours), ("your masks", theirs)):
        known = estimates(view)
        lacking = (measurement for measurement in from_masks(ours.structures) if measurement.column not in known)
        causes |= {measurement.column: f"{whose} {_cause(view, measurement)}" for measurement in lacking}
    return causes


def omitted_subjects(pairs: Sequence[Pair], measurements: Sequence[Measurement]) -> dict[str, list[str]]:
    """By what they are left out of and why, in words."""
    subjects = defaultdict(list)
    for pair in pairs:
        for cause in dict.fromkeys(pair.omitted.values()):
            labels = ", ".join(x.label for x in measurements if pair.omitted.get(x.column) == cause)
            subjects[f"Left out of {labels}, as {cause}"].append(pair.subject)
    return subjects
