"""What is unlike a heartbeat in a ventricle's volume curve."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...core.anatomy import CINE_FRAMES
from ...core.flags import Flag, Kind, When
from ..beat import Beat, Moment
from ..cycles import strays
from ..frames import Frame

# Shares of a ventricle's largest volume.
JUMP = {"LV": 0.12, "RV": 0.16}
OWN_EXTREMES = 0.12


def unit_of(moment: Moment) -> str:
    return "ml" if moment.record.voxel_ml else "voxels"


def _mostly(by_slice: np.ndarray) -> tuple[int, ...]:
    """The slice that makes more than half of a difference, if one does."""
    along = by_slice * np.sign(by_slice.sum())
    return tuple((np.flatnonzero((along == along.max(initial=0)) & (2 * along > along.sum())) + 1).tolist())


def _by_slice(frames: Sequence[Frame], structure: str) -> np.ndarray:
    """(frames, slices) of voxels."""
    return np.array([frame.counted_by_slice(structure) for frame in frames])


def _both_ways(moments: Sequence[Moment], structure: str) -> list[np.ndarray]:
    """Volumes by frame and slice, as they are and as they were before any correction.

    A reader corrects ED and ES alone. That sets them apart from the other frames, and is no fault. So a finding about
    the curve must hold both ways.
    """
    now = _by_slice([x.frame for x in moments], structure) * moments[0].unit
    if not any(x.record.automatic_frames for x in moments):
        return [now, now]
    return [now, _by_slice([x.record.unedited_frames[x.place] for x in moments], structure) * moments[0].unit]


def _is_whole(volumes: np.ndarray) -> bool:
    return int(np.count_nonzero(volumes.sum(axis=1))) >= CINE_FRAMES


def _steps(volumes: np.ndarray) -> np.ndarray:
    """Each slice's steps through a beat, but for one slice leaving or entering, as it should once a beat."""
    steps, held = np.diff(volumes, axis=0), volumes > 0
    turns = held != np.roll(held, -1, axis=0)
    regular = (turns.sum(0) == 2) & (np.minimum(held.sum(0), (~held).sum(0)) > 1)
    passing = np.abs(steps) * (turns & regular)[:-1]
    largest = np.arange(volumes.shape[1]) == passing.argmax(axis=1)[:, None]
    return np.where(largest & (passing > 0), 0, steps)


def _beyond_neighbours(values: np.ndarray) -> np.ndarray:
    around = np.pad(values, [(1, 1), (0, 0)], mode="reflect")
    return values - (around[:-2] + around[2:]) / 2


def _excess(steps: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(_beyond_neighbours(steps).sum(axis=1)), np.abs(steps.sum(axis=1)))


def _off_the_beat(totals: np.ndarray) -> np.ndarray:
    """How far each frame is from its neighbours, and from the beat's first two harmonics."""
    smooth = np.fft.irfft(np.fft.rfft(totals)[:3], len(totals))
    return np.abs(totals - smooth) + np.abs(totals - (np.roll(totals, 1) + np.roll(totals, -1)) / 2)


def jumps(beat: Beat) -> Iterator[Flag]:
    """Each curve's step that is most unlike the two next to it. A gated scan may jump from its end to its start."""
    curve = beat.measured
    for name, share in JUMP.items():
        volumes, automatic = _both_ways(curve, name)
        if not _is_whole(volumes):
            continue
        totals, steps = volumes.sum(axis=1), _steps(volumes)
        excess = np.minimum(_excess(steps), _excess(_steps(automatic)))
        worst = int(excess.argmax())
        if excess[worst] > share * totals.max():
            before, after = pair = curve[worst : worst + 2]
            wrong = pair[int(_off_the_beat(totals)[worst : worst + 2].argmax())]
            slices = _mostly(_beyond_neighbours(steps)[worst])
            values = {"volume": abs(totals[worst + 1] - totals[worst]), "unit": unit_of(after)}
            values |= {"before": before.number, "after": after.number}
            yield Flag(Kind.JUMP, name, slices, (When(None, wrong.number),), values)


def own_extremes(beat: Beat) -> Iterator[Flag]:
    """The RV is reported at the LV's ED and ES, which a bundle branch block, for one, sets apart from its own."""
    curve = beat.measured
    volumes = _both_ways(curve, "RV")[0]
    if not _is_whole(volumes):
        return
    totals = volumes.sum(axis=1)
    steady = np.flatnonzero(~strays(totals.tolist()) & (totals > 0))
    for when, moment in beat.phases.items():
        extreme, sign = ("largest", 1) if when.phase == "ED" else ("smallest", -1)
        rv_extreme = curve[steady[(sign * totals[steady]).argmax()]]
        gaps = [pair[0] - pair[1] for pair in _both_ways([rv_extreme, moment], "RV")]
        if min(sign * gap.sum() for gap in gaps) > OWN_EXTREMES * totals[steady].max():
            values = {"extreme": extreme, "volume": rv_extreme.volume("RV"), "reported": moment.volume("RV") or 0}
            slices = _mostly(gaps[0])
            yield Flag(
                Kind.OWN_EXTREME,
                "RV",
                slices,
                (when, When(None, rv_extreme.number)),
                values | {"unit": unit_of(rv_extreme)},
            )
