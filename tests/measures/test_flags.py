import json
from dataclasses import replace

import numpy as np
import pytest

from scripts.core.anatomy import HEART, Anatomy
from scripts.core.flags import Flag, Kind
from scripts.measures.cardiac.shapes import open_ends
from scripts.measures.frames import measure_frame
from scripts.measures.pieces import piece_flags
from scripts.measures.subjects import measure_subject
from scripts.scans.reading import read_scan

from ..helpers import ACDC, CONFIGS, needs_data
from ..phantoms import phantom
from .test_function import frame, record


def curve(frames=20, late=0):
    """Voxels of 0.05 ml: from 150 ml in frame 1 + `late` down to 50 ml half a beat on."""
    return (2000 + 1000 * np.cos(2 * np.pi * (np.arange(frames) - late) / frames)).round().astype(int)


def measured(lv, rv):
    """All that changes is in slice 2."""
    frames = [frame(a, b, slice_voxels={"LV": [0, a], "RV": [0, b]}) for a, b in zip(lv, rv, strict=True)]
    return measure_subject([record(*frames)])[0]


@pytest.mark.parametrize("frames", [2, 10, 20, 50])
def test_a_healthy_beat_has_no_flag(frames):
    row = measured(curve(frames), curve(frames) + 200)
    assert (row["flags"], row["ed_frame"], row["es_frame"]) == ([], 1, frames // 2 + 1)


@pytest.mark.parametrize(("place", "voxels"), [(2, 3600), (5, 3100), (8, 500), (19, 3600)])
def test_a_stray_frame_is_flagged_and_is_neither_ed_nor_es(place, voxels):
    lv = curve()
    lv[place] = voxels
    row = measured(lv, curve())
    assert (row["ed_frame"], row["es_frame"], row["lv_ef_percent"]) == (1, 11, pytest.approx(200 / 3))
    [flag] = row["flags"]
    assert flag.startswith("jump in the volume curve: LV by")
    assert flag.endswith(f"look at LV in slice 2 at frame {place + 1}")


@pytest.mark.parametrize(("absent", "flagged"), [(range(5, 16), False), ([5], True), ([4, 5, 6, 12, 13, 14], True)])
def test_a_slice_may_leave_once_a_beat(absent, flagged):
    slices = [[900 * (n not in absent), rest] for n, rest in enumerate(curve())]
    frames = [frame(sum(counts), sum(counts), slice_voxels={"LV": counts, "RV": counts}) for counts in slices]
    assert ("jump in the volume curve: LV" in str(measure_subject([record(*frames)])[0]["flags"])) == flagged


def stack(**counts):
    """A frame from each structure's voxels by slice."""
    return frame(sum(counts["LV"]), sum(counts["RV"]), slice_voxels=counts)


def places(*frames):
    flags = measure_subject([record(*frames)]).flags
    return {flag.kind: (flag.structure, flag.slices, [str(when) for when in flag.frames]) for flag in flags}


def test_a_jump_leads_to_the_slice_that_jumps_and_not_to_the_one_that_moves_most():
    frames = [
        stack(LV=[volume, 50 if 3 <= n <= 4 else 700, 200], RV=[volume, 700, 200]) for n, volume in enumerate(curve())
    ]
    [(structure, slices, [when])] = places(*frames).values()
    assert (structure, slices, when in ("frame 4", "frame 5")) == ("LV", (2,), True)


@pytest.mark.parametrize(("structure", "phase"), [("LV", 0), ("RV", 0), ("LV", 1), ("RV", 1)])
def test_stroke_volumes_far_apart_lead_to_the_ventricle_and_frame_that_is_wrong(structure, phase):
    counts = [{name: list(own) for name in ("LV", "RV")} for own in ([1000, 900, 800, 300], [700, 600, 400, 100])]
    counts[phase][structure][2] = 1300 if phase else 50
    wrong = (structure, (3,), [("ED (frame 1)", "ES (frame 2)")[phase]])
    assert places(*(stack(**own) for own in counts))[Kind.STROKE_VOLUMES] == wrong


def test_an_implausible_ejection_fraction_leads_to_the_slice_that_the_network_doubts():
    """The RV's EF is 9%, and the LV's so low that the stroke volumes agree."""
    ed, es = stack(LV=[900, 800, 300], RV=[900, 800, 300]), stack(LV=[700, 600, 200], RV=[900, 700, 220])
    es = replace(es, unsure_ends=[{"structure": "RV", "slice": 1, "chance": 0.15, "voxels": -900}])
    assert places(ed, es) == {Kind.IMPLAUSIBLE: ("RV", (1,), ["ES (frame 2)"])}


@pytest.mark.parametrize("change", [-700, 700])
def test_a_correction_at_ed_alone_is_no_fault_of_the_curve(change):
    automatic = [stack(LV=[800, volume], RV=[800, volume]) for volume in curve()]
    corrected = [stack(LV=[800, 3000], RV=[800 + change, 3000]), *automatic[1:]]
    row, _, flags = measure_subject([replace(record(*corrected), automatic_frames=automatic)])
    assert (Kind.JUMP in [flag.kind for flag in flags], row["notes"]) == (False, [])


def test_a_stray_piece_and_a_hollow_cavity_are_flagged_and_a_near_piece_and_a_papillary_muscle_are_not():
    y, x = np.ogrid[:100, :100]
    radius = np.hypot(y - 30, x - 30)
    mask = np.stack([radius < 15] * 4).astype(np.uint8)
    mask[0, 30, 48:52] = 1  # 6 mm away
    mask[1, 28:34, 28:34] = 2

    def found():
        return [str(flag) for flag in piece_flags(mask, (10, 1.5, 1.5), Anatomy.usual(HEART))]

    assert found() == []
    mask[2, 80, 80], mask[3, radius < 2] = 1, 0
    assert found() == [
        "stray piece: RV far from the rest of it, in slice 3",
        "hollow cavity: the RV has a hole in slice 4",
    ]


@pytest.mark.parametrize("listed", [None, []])
def test_a_missing_ventricle_is_flagged_whatever_the_weights_expect(listed):
    stored = json.loads((CONFIGS.parent / "models" / "model.json").read_text())
    assert set(stored["always_present"]) == set(HEART)
    anatomy = Anatomy.from_stored(stored if listed is None else stored | {"always_present": listed})
    masks = (phantom(1, phase)[1].T for phase in (0.0, 1.0))
    frames = [measure_frame(mask * (mask != 1), (10, 2, 2), anatomy) for mask in masks]
    flags = measure_subject([record(*frames)]).row["flags"]
    assert flags == ["missing structure: no RV was found at ED (frame 1) and ES (frame 2)"]


@pytest.mark.parametrize(("doubt", "flags"), [(0.1, ["missing structure: no LV was found in frame 3"]), (None, [])])
def test_a_ventricle_that_the_network_loses_within_the_beat_is_flagged(doubt, flags):
    frames = [frame(lv, lv or 900, doubt=doubt) for lv in (3000, 1500, 0, 2500)]
    assert measure_subject([record(*frames)]).row["flags"] == flags


@pytest.mark.parametrize(
    ("edv_ml", "facts", "implausible"),
    [(25, {}, 3), (25, {"weight_kg": 12}, 0), (25, {"weight_kg": 80}, 3), (150, {"weight_kg": 8}, 3)],
)
def test_a_heart_is_plausible_for_its_bodys_size(edv_ml, facts, implausible):
    frames = [frame(voxels, voxels, myo=16 * edv_ml) for voxels in (20 * edv_ml, 8 * edv_ml)]
    assert [flag.kind for flag in measure_subject([record(*frames, **facts)]).flags] == [Kind.IMPLAUSIBLE] * implausible


def test_the_rv_is_reported_at_the_lvs_frames_and_noted_if_its_own_differ():
    row = measured(curve(), curve(late=5))
    assert (row["rv_edv_ml"], row["rv_esv_ml"]) == (100, 100)
    assert "the RV is largest in frame 6: 150 ml against 100 ml at ED (frame 1), most in slice 2" in row["notes"]
    assert "the RV is smallest in frame 16: 50 ml against 100 ml at ES (frame 11), most in slice 2" in row["notes"]
    assert measured(curve(), curve(late=1))["notes"] == []


def ventricle():
    """Half an ellipsoid, 60 mm wide and 90 mm long, in nine slices and an empty one."""
    z, y, x = np.ogrid[5:100:10, -40:40:2, -40:40:2]
    return 3 * ((z / 90) ** 2 + (x**2 + y**2) / 30**2 < 1).astype(np.uint8)


def missed(mask):
    return measure_subject([record(frame(2000, open_ends=open_ends(mask, (10, 2, 2))), phase="ED")])[0]["flags"]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("kept", "end"),
    [(slice(None), None), (slice(9), None), (slice(6), "apex"), (slice(6, None), "base"), (slice(4), "apex")],
)
def test_a_stack_that_misses_an_end(kept, end, step):
    mask = ventricle()[kept][::step]
    number = dict(zip(("base", "apex"), (1, len(mask))[::step], strict=True))
    assert missed(mask) == (
        [f"the stack misses the {end}: the LV goes on past slice {number[end]} at ED"] if end else []
    )


def test_flags_come_in_one_order_of_priority():
    ed = frame(3000, 3000, doubt=0.9, flags=[Flag(Kind.BROKEN_RING, slices=(3, 4))])
    es = frame(100, 2400, flags=[*ed.flags, Flag(Kind.NOT_SHORT_AXIS), Flag(Kind.PART_DROPPED)])
    row, _, flags = measure_subject([record(ed, es)])
    kinds = [Kind.NOT_SHORT_AXIS, Kind.IMPLAUSIBLE, Kind.HIGH_DOUBT, Kind.STROKE_VOLUMES, Kind.BROKEN_RING]
    assert [flag.kind for flag in flags] == kinds
    assert row["flags"][-1] == "broken myocardial ring in slice 3, 4 at ED (frame 1) and ES (frame 2)"
    assert row["notes"] == ["a large part of the prediction was dropped in clean-up at ES (frame 2)"]


@pytest.mark.parametrize(("place", "flagged"), [(0, False), (1, True)])
def test_a_doubtful_slice_is_flagged_by_what_it_would_do_to_the_ejection_fraction(place, flagged):
    """15 ml more at ED make the EF of 66.7% 69.7%, and at ES 56.7%."""
    frames = [frame(3000, 3000), frame(1000, 1000)]
    frames[place] = replace(frames[place], unsure_ends=[{"structure": "LV", "slice": 1, "chance": 0.3, "voxels": 300}])
    assert bool(measure_subject([record(*frames)]).flags) == flagged


@needs_data
def test_most_of_acdcs_labels_are_flagged_without_three_basal_slices_and_few_with_them():
    flagged = {0: 0, 3: 0}
    for patient in sorted(ACDC.iterdir())[::4]:
        labels = [read_scan(path) for path in sorted(patient.glob("*_gt.nii.gz"))]
        for cut in flagged:
            masks = [label.grid.numbered(label.voxels[0])[cut:] for label in labels]
            ends = (open_ends(mask, labels[0].grid.spacing_mm) for mask in masks)
            frames = [frame(int((mask == 3).sum()), open_ends=own) for mask, own in zip(masks, ends, strict=True)]
            flagged[cut] += "misses the base" in str(measure_subject([record(*frames)]).row["flags"])
    assert flagged[0] <= 2 < 15 <= flagged[3]


def test_the_base_of_a_cavity_that_closes_early_is_not_taken_for_its_apex():
    """The areas are those of a hypertrophic heart at ES, whose basal slice has lost the RV."""
    mask = np.zeros((7, 40, 40), np.uint8)
    for piece, cavity, heart in zip(
        mask, (111, 94, 70, 94, 31, 0, 0), (517, 1015, 1168, 993, 673, 448, 242), strict=True
    ):
        piece.flat[:heart], piece.flat[:cavity] = 2, 3
    assert [(end["end"], end["slice"]) for end in open_ends(mask, None)] == [("base", 1)]
    assert [(end["end"], end["slice"]) for end in open_ends(mask[::-1], None)] == [("base", 7)]
