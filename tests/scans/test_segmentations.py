"""Other tools' Segmentations as labels. highdicom writes them."""

import highdicom as hd
import numpy as np
import pytest
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from scripts.scans import LoadScand
from scripts.scans.layouts import survey

from ..helpers import refused
from .dicoms import LONG_AXIS, cine, item, position, write

FRAMES = 6
BLANK = dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), "")
MASK = np.zeros((3, 17, 18), np.uint8)  # a frame of it is no whole number of bytes
MASK[:, 2:12, 4:15], MASK[1:, 5:8, 6:11] = 1, 2


@pytest.fixture
def images():
    voxels = np.random.default_rng(0).integers(0, 999, (FRAMES, *MASK.shape))
    return cine(voxels, FrameOfReferenceUID="1.2.4", **BLANK)


def drawn_on(images, frame, kind="BINARY", mask=MASK, **more):
    types = {"Segment_1": Code("49848007", "SCT", "Myocardium"), "LV": codes.SCT.Tissue}
    segments = [hd.seg.SegmentDescription(n, x, codes.SCT.Tissue, types[x], "MANUAL") for n, x in enumerate(types, 1)]
    made = (hd.UID(), 7, hd.UID(), 1, more.pop("manufacturer", "A"), "B", "1", "1")
    return hd.seg.Segmentation(images[frame::FRAMES], mask, kind, segments, *made, **more)


def label(folder, images, *segmentations):
    write(folder, images)
    for dataset in segmentations:
        dataset.save_as(folder / dataset.SOPInstanceUID)
    scan = LoadScand("MYO,LV", complete_labels=True).read(survey(folder).entries[0])
    return {t: scan.grid.one_frame().to_file(scan.label.values[[n]]).T.tolist() for n, t in enumerate(scan.frames)}


def references(images):
    return [item(ReferencedSOPClassUID=x.SOPClassUID, ReferencedSOPInstanceUID=x.SOPInstanceUID) for x in images]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_type_labels_the_frame_that_it_is_drawn_on(images, tmp_path, kind):
    assert label(tmp_path, images, drawn_on(images, 2, kind)) == {2: MASK.tolist()}


def test_a_label_maps_background_may_have_any_number(images, tmp_path):
    other = drawn_on(images, 2, "LABELMAP")
    other.PixelData = other.PixelData.translate(bytes([2, 1, 0, *range(3, 256)]))
    other.SegmentSequence[0].SegmentNumber, other.SegmentSequence[2].SegmentNumber, other.PixelPaddingValue = 2, 0, 2
    assert label(tmp_path, images, other) == {2: MASK.tolist()}


@pytest.mark.parametrize("per_frame", [True, False])
def test_every_slice_of_one_phase_may_be_a_frames_source(images, tmp_path, per_frame):
    other = drawn_on(images, 4)
    for group in other.PerFrameFunctionalGroupsSequence:
        group.DerivationImageSequence = [item(SourceImageSequence=references(images[4::FRAMES]))] if per_frame else []
    assert label(tmp_path, images, other) == {4: MASK.tolist()}


@pytest.mark.parametrize("phases", [(0, 3), range(FRAMES)])
@pytest.mark.parametrize("where", ["one derivation", "a derivation each", "the file"])
def test_sources_in_several_phases_are_refused(images, tmp_path, phases, where):
    other, sources = drawn_on(images, 0), references(x for t in phases for x in images[t::FRAMES])
    other.ReferencedSeriesSequence[0].ReferencedInstanceSequence = sources
    lists = {"one derivation": [sources], "a derivation each": [[x] for x in sources], "the file": []}[where]
    for group in other.PerFrameFunctionalGroupsSequence:
        group.DerivationImageSequence = [item(SourceImageSequence=own) for own in lists]
    with refused("on which frame of the cine"):
        label(tmp_path, images, other)


def between_slices(dataset):
    where = dataset.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0]
    where.ImagePositionPatient = position(0.5).round(3).tolist()


def tilted(dataset):
    dataset.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient = list(LONG_AXIS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (between_slices, "do not lie on the cine's slices"),
        (tilted, "do not lie on the cine's slices"),
        (lambda dataset: dataset.SegmentSequence.pop(), "segment 2 that it does not describe"),
        (lambda dataset: dataset.update({"SegmentationType": "HEIGHTMAP"}), "its type is HEIGHTMAP"),
    ],
)
def test_what_cannot_be_placed_is_refused_with_the_cause(images, tmp_path, change, cause):
    change(other := drawn_on(images, 1))
    with refused(cause):
        label(tmp_path, images, other)


def test_a_corrected_export_replaces_the_whole_of_the_earlier(images, tmp_path):
    def exported(frame, mask, phase, date):
        return drawn_on(images, frame, mask=mask, manufacturer="uavit", content_label=phase, content_date=date)

    wall = (MASK == 1).view(np.uint8)
    first = exported(0, MASK, "ED", "20240101"), exported(3, MASK, "ES", "20240101")
    second = exported(1, MASK, "ED", "20240102"), exported(3, wall, "ES", "20240102")
    assert label(tmp_path, images, *first, *second) == {1: MASK.tolist(), 3: wall.tolist()}
