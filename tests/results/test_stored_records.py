import json
from dataclasses import replace

import pytest

from scripts.core.flags import Flag, Kind, in_frames
from scripts.study.stored_records import read_record, stored_record

from ..helpers import ROOT, refused

STORED = sorted(ROOT.glob("tests/stored/*/masks/phantom001_frame01_record.json"))


def written(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parts[-3])
def test_a_record_of_any_release_is_written_and_read_back_whole(path, tmp_path):
    flag = Flag(Kind.BLANK_SLICE, "", (2,), in_frames([0, 4]), {"where": "gap in the stack"})
    record = replace(read_record(path), flags=(flag,))
    again = read_record(written(tmp_path / "a", stored_record(record)))
    assert json.dumps(stored_record(again)) == json.dumps(stored_record(record))
    assert (again.flags, again.predicted) == ((flag,), True)
    assert str(flag) == "gap in the stack: slice 2 is blank in frame 1, 5"


@pytest.mark.parametrize(
    ("words", "kind", "slices"),
    [
        ("gap in the stack: no RV or MYO in slice 4, 5", Kind.GAP, (4, 5)),
        ("missing structure: no left atrium was found", Kind.MISSING, ()),
        ("made with other weights, or by an earlier uavit, than the latest results here", Kind.OTHER_WEIGHTS, ()),
        ("blank first slice: slice 1 is blank in frame 2 {x}", Kind.IN_WORDS, (1,)),
    ],
)
def test_a_flag_that_was_stored_as_words_keeps_them(tmp_path, words, kind, slices):
    [flag] = read_record(written(tmp_path / "a", json.loads(STORED[2].read_text()) | {"flags": [words]})).flags
    assert (str(flag), flag.kind, flag.slices) == (words, kind, slices)


@pytest.mark.parametrize("key", ["facts", "frames", "subject", "voxel_ml", "label_order"])
def test_a_record_that_lacks_a_part_is_named(tmp_path, key):
    stored = json.loads(STORED[2].read_text())
    del stored[key]
    with refused("a_record.json: not a whole record"):
        read_record(written(tmp_path / "a_record.json", stored))
