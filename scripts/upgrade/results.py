"""Converting the results of releases up to 0.4, a subject at a time. The files that it replaces go to `.replaced`."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.anatomy import CINE_FRAMES
from ..core.faults import Fault, InputError
from ..core.files import read_json
from ..export.anonymous import WITHHELD, anonymous_result
from ..measures.cardiac.cutting import BOUNDED
from ..measures.cycles import strays
from ..measures.frames import measure_frame
from ..measures.record import Record
from ..scans.labels import read_label
from ..scans.reading import read_grid
from ..study.automatic import NPZ_ERRORS, Automatic, automatic_bytes, mask_bytes, unpacked
from ..study.commits import commit
from ..study.log import Decisions, Log, Step, log_name, renamed_decisions
from ..study.opening import log_files, with_patches
from ..study.replay import Masks, count_by_slice, with_counts
from ..study.result import AUTOMATIC, MASK, RECORD, RECORD_FORMAT, UNCERTAINTY, Imported, Result, result_bytes
from ..study.sources import content_digest
from ..study.unread import UNREAD, write_unread
from .records import automatic_record, made_by, read_as_format_4
from .reviews import State, last_seen, mask_digest, read_review, walk_from
from .shares import lv_sizes, trimmed
from .sources import with_source
from .unread import faults_in_table

log = logging.getLogger("uavit")

_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


class _Scan:
    """One scan's files, as they were stored. Masks are in the stack's order of slices."""

    def __init__(self, folder: Path, name: str) -> None:
        self.base, self.stored = folder / name, read_as_format_4(folder / (name + RECORD))
        self.record = automatic_record(self.stored, name)
        self.mask_file = folder / (self.stored.get("mask_file") or name + MASK)
        # Another viewer may have saved the mask its own way, but not the other files on its grid.
        places = (Path(f"{self.base}{UNCERTAINTY}"), Path(self.stored["scan"]))
        grid = read_grid(next(filter(Path.is_file, places), self.mask_file))
        self.grid = grid.as_frames() if grid.shape[0] < len(self.record.frames) == grid.shape[1] else grid
        self.automatic = self.guess = None
        with suppress(*NPZ_ERRORS), np.load(f"{self.base}{AUTOMATIC}") as arrays:
            self.automatic, self.guess = unpacked(arrays, self.grid.shape)
        if self.automatic is None or self.mask_file.exists():
            self.mask = read_label(self.mask_file, self.grid, self.record.anatomy.structures).values
        else:
            self.mask = self.automatic

    def _record(self, whole: np.ndarray, mask: np.ndarray) -> tuple[Record, bool]:
        """Of the trimmed `mask`, and whether the stored frames are those of the `whole` one."""
        record, frames, fits = self.record, [], True
        for frame, pixels, kept in zip(record.frames, whole, mask, strict=True):
            is_same = frame.voxels == {
                name: sum(counts) for name, counts in count_by_slice(pixels, record.anatomy).items()
            }
            if not is_same or self.stored.get("walls_pending"):
                measured = measure_frame(pixels, self.grid.spacing_mm, record.anatomy)
                frame = replace(frame, wall=measured.wall) if is_same else measured
            frames.append(with_counts(frame, count_by_slice(kept, record.anatomy)))
            fits &= is_same
        superior = self.grid.superior if self.stored.get("walls_pending") else record.superior
        return replace(record, frames=frames, superior=superior, extremes=self._extremes()), fits

    def _extremes(self) -> list[int]:
        sizes = np.array(lv_sizes(self.stored))
        seen = np.flatnonzero(sizes)
        if len(seen) < CINE_FRAMES:
            return []
        seen = seen[~strays(sizes[seen].tolist())]
        return [int(seen[sizes[seen].argmax()]), int(seen[sizes[seen].argmin()])]

    def converted(self, earliest: np.ndarray) -> tuple[Result, Automatic]:
        """`earliest` is the mask before all edits that can be undone, which stands in for a lost automatic one."""
        stored, grid = self.stored, self.grid
        whole = grid.numbered(earliest if self.automatic is None else self.automatic)
        mask, guess = trimmed(whole, stored), np.zeros_like(whole) if self.guess is None else grid.numbered(self.guess)
        record, fits = self._record(whole, mask)
        made, imported = made_by(stored), None
        if not made:
            file, is_own = self.mask_file.resolve(), not stored.get("mask_file")
            is_beside = file.is_relative_to(folder := self.base.parents[self.record.name.count("/")].resolve())
            digest = None if is_own else content_digest([file])
            imported = Imported([str(file)], str(folder if is_beside else file.parent), digest, is_beside)
        corrected = not fits or (bool(stored.get("edited")) and not stored.get("automatic_frames"))
        result = with_source(record, stored, self.base, grid)
        result = replace(result, made=made, imported=imported, corrected_before=bool(made) and corrected)
        if stored["scan"] == WITHHELD:  # 0.3 left more in an anonymous record
            result = anonymous_result(result, record.name, record.subject)
        result = replace(result, pictures=None if corrected else stored.get("pictures"))
        return result, Automatic(grid, mask, np.where(mask == whole, guess, whole))


def _planes(scan: _Scan, state: State, today: State) -> Sequence[Mapping[str, Any]]:
    """Those between ED and ES were kept only for today's valves."""
    if state.valves == today.valves:
        return scan.stored.get("planes", ())
    return [valve for valve in state.valves if valve["scan"] == scan.record.name]


def _decisions(state: State, scans: Mapping[str, _Scan], chose_phases: bool) -> Decisions:
    """Accepting used to set ED and ES too. An acceptance held only for the masks whose digests it had."""
    old, acceptance = state.decisions, None
    if old["acceptance"]:
        digests = {name: mask_digest(state.masks[name], scan.record.anatomy.structures) for name, scan in scans.items()}
        if old["acceptance"]["masks"] == digests:
            acceptance = {"date": old["acceptance"]["date"], "scans": sorted(scans), "phases": old["phases"]}
    at_valves = [  # a valve took away all doubt of its ventricle's ends
        (valve["scan"], valve["place"], end["structure"], end["slice"] - 1)
        for valve in (valve for valve in state.valves if valve["scan"] in scans)
        for end in scans[valve["scan"]].record.frames[valve["place"]].unsure_ends
        if end["structure"] in BOUNDED[valve["structure"]]
    ]
    decisions = {
        "phases": old["phases"] if chose_phases else {},
        "valves": state.valves,
        "settled": [(name, *place) for name, places in state.whole.items() for place in places] + at_valves,
        "acceptance": acceptance,
        "excluded": old["excluded"],
    }
    return Decisions(**renamed_decisions(decisions, {name: name for name in scans}))


def _steps(
    scans: Mapping[str, _Scan],
    automatic: Mapping[str, Automatic],
    edits: Sequence[tuple[Mapping[str, Any], State]],
    today: State,
) -> Iterator[Step]:
    """From each edit with the state that it led to."""
    masks = {name: Masks(first, first.mask, first.mask) for name, first in automatic.items()}
    decisions, readers, chose_phases = Decisions(), list[str](), False
    for edit, state in edits:
        after = {}
        for name, scan in scans.items():
            counted = scan.grid.numbered(state.masks[name]), scan.stored, state.whole.get(name, ())
            after[name] = Masks(automatic[name], trimmed(*counted, _planes(scan, state, today)), trimmed(*counted))
        chose_phases |= edit["kind"] in ("set_phases", "earlier") and bool(state.decisions["phases"])
        decided = _decisions(state, scans, chose_phases)
        decides = {key: value for key, value in vars(decided).items() if value != vars(decisions)[key]}
        *others, reader = [name for name in state.decisions["readers"] if name not in readers] or [None]
        yield from (Step("sign", reader=name, words="name the reader") for name in others)
        shown = {key: edit[key] for key in ("frames", "slices", "every_frame") if key in edit}
        step = with_patches(
            Step(edit["kind"], reader=reader, words=edit["words"], decides=decides, **shown), after, masks
        )
        if edit["kind"] != "earlier" or step.masks or decides or reader:
            yield step.only(scans)
        masks, decisions, readers = after, decided, state.decisions["readers"]


def _today(scans: Mapping[str, _Scan], review: Mapping[str, Any]) -> State:
    keys = ("structure", "place", "voxels", "height", "apex")
    masks = {name: last_seen(name, x.stored, review, x.mask, x.automatic) for name, x in scans.items()}
    valves = [
        {key: x[key] for key in keys} | {"scan": name} for name in scans for x in scans[name].stored.get("valves", ())
    ]
    return State(masks, review["decisions"], valves, {name: x.stored.get("whole", []) for name, x in scans.items()})


def _converted_files(folder: Path, subject: str, scans: Mapping[str, _Scan]) -> dict[str, bytes]:
    review = read_review(folder / log_name(subject))
    today, in_files = _today(scans, review), {name: scan.mask for name, scan in scans.items()}
    states = [*reversed(walk_from(today, review["history"])), today]
    edits = list(zip([{"kind": "earlier", "words": "earlier edits"}, *review["history"]], states, strict=True))
    undone = list(zip(reversed(review["undone"]), walk_from(today, review["undone"]), strict=True))
    if any(not np.array_equal(in_files[name], today.masks[name]) for name in scans):
        outside = today._replace(masks=in_files, decisions=today.decisions | {"acceptance": None})
        edits, undone = [*edits, ({"kind": "outside", "words": "an edit in another program"}, outside)], []
    results = {name: scan.converted(states[0].masks[name]) for name, scan in scans.items()}
    steps = _steps(scans, {name: automatic for name, (_, automatic) in results.items()}, [*edits, *undone], today)
    converted = Log(subject, (*steps, *(Step("undo") for _ in undone)))
    files = log_files(converted)
    for name, (result, automatic) in results.items():
        files |= {name + RECORD: result_bytes(result), name + AUTOMATIC: automatic_bytes(automatic)}
        mask = Masks.replayed(automatic, converted.replay(), name).mask
        if not np.array_equal(mask, automatic.grid.numbered(in_files[name])):
            files[name + MASK] = mask_bytes(mask, automatic.grid, result.record.anatomy.structures)
    return files


def _convert_subject(folder: Path, subject: str, names: Sequence[str]) -> None:
    scans = {}
    for name in names:
        try:
            scans[name] = _Scan(folder, name)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError("not a whole record; segment its scan again", folder / (name + RECORD)) from error
    try:
        files = _converted_files(folder, subject, scans)
    except InputError:
        raise
    except _DAMAGE as error:
        advice = f"put back a copy, or delete it to keep the masks of {subject} and review them anew"
        raise InputError(f"not a whole review; {advice}", folder / log_name(subject)) from error
    commit(folder, files, [*files, log_name(subject)])


def convert_results(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """The caller holds the lock. Returns, for each result that could not be converted, the cause."""
    if not (folder / UNREAD).exists():
        write_unread(folder, [Fault(**fault) for fault in faults_in_table(folder / "measurements.csv")])
    by_subject, failed = defaultdict(list), dict[str, str]()
    for name in names:
        if (stored := read_json(folder / (name + RECORD)))["format_version"] < RECORD_FORMAT:
            by_subject[str(stored.get("subject"))].append(name)
    if by_subject:
        log.info("Converting the results of an earlier uavit. Its files are kept in %s.", folder / ".replaced")
    for subject, scans in by_subject.items():
        try:
            _convert_subject(folder, subject, scans)
        except InputError as error:
            failed |= dict.fromkeys(scans, str(error))
    return failed
