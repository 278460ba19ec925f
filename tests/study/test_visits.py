"""Patients over time, and a second read that is blind to the first."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.core.anatomy import RV
from scripts.core.weights import WeightsId
from scripts.study import Study
from scripts.study.result import Visit
from scripts.study.visits import find_visits

from ..fixed import segment_fixed
from ..helpers import refused, rows, save, table, voxels
from ..phantoms import phantom
from ..review.serving import review_client
from ..scans.dicoms import beating, cine, write

# The folders' names are in another order than the dates.
STUDIES = {"a": ("ID7781", "20240301", "091Y"), "b": ("ID7781", "20230101", "090Y"), "c": ("ID9", "20240105", "045Y")}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    root = tmp_path_factory.mktemp("visits")
    for seed, (name, (patient, day, age)) in enumerate(STUDIES.items(), 31):
        tags = {"PatientID": patient, "StudyDate": day, "PatientAge": age, "PatientSex": "F", "study": f"1.{seed}"}
        write(root / "scans" / name, cine(beating(seed), PatientSize=1.6, PatientWeight=81, **tags))
    (root / "scans" / "c" / "Info.cfg").write_text("Group: MYOCARDITIS")
    segment_fixed(root / "scans", root / "out")
    return root


@pytest.fixture
def out(export, tmp_path):
    return shutil.copytree(export / "out", tmp_path / "out")


def cells(row, *columns):
    return [row[column] for column in columns]


def changes(out):
    return {row["measurement"]: row for row in rows(out / "changes.csv")}


def test_visits_go_by_date_and_each_later_one_is_compared_with_the_first(out):
    found, columns = table(out), ("patient", "visit", "days_from_first", "sex", "age_years", "group")
    assert {name: cells(row, *columns) for name, row in found.items()} == {
        "a": ["ID7781", "2", "425", "F", "91", ""],
        "b": ["ID7781", "1", "0", "F", "90", ""],
        "c": ["ID9", "1", "0", "F", "45", "MYOCARDITIS"],
    }
    assert cells(found["a"], "height_cm", "weight_kg") == ["160", "81"]
    change = changes(out)["lv_edv_ml"]
    before, after = (float(found[name]["lv_edv_ml"]) for name in "ba")
    assert cells(change, "patient", "baseline", "subject", "flags") == ["ID7781", "b", "a", ""]
    assert list(map(float, cells(change, "before", "after", "change"))) == pytest.approx(
        [before, after, after - before], abs=0.011
    )


@pytest.mark.parametrize(
    "names",
    [
        ("ann/visit2", "ann/visit10"),
        ("ann_pre", "ann_post"),
        ("ann/Baseline", "ann/Follow-up", "ann/follow-up 2"),
        ("ann/baseline", "ann/6months", "ann/12months"),
        ("ann/day10", "ann/week2", "ann/month3", "ann/year1"),
        ("ann/2023-12-01", "ann/20240102"),
        ("P01/6wk", "P01/3mo", "P01/6m", "P01/1y", "P01/1.5years"),
        ("M01_D7", "M01_W2", "M01_M6"),
        ("P01_month6_20", "P01_month12_10"),
        ("ann/followup_6months", "ann/followup_1year"),
        ("P01/V1", "P01/V2", "V10"),
        ("ann/visit1_15Jan2024", "ann/visit2_03Mar2024"),
        ("ann/2023-11", "ann/2024-02"),
        ("P01/9", "10"),
    ],
)
def test_with_no_dates_visits_go_by_name(out, names):
    result = Study(out).result("a").with_record(facts={}).with_source(patient="ann")
    found = find_visits({name: [result] for name in reversed(names)})
    assert [found[name][:2] for name in names] == [("ann", number) for number in range(1, len(names) + 1)]


@pytest.mark.parametrize(
    "names",
    [
        ("ann/rest", "ann/stress"),
        ("ann_series5", "ann_series12"),
        ("ann/01.02.2024", "ann/02.01.2024"),
        ("ann/15Jan2024", "ann/03Mar2024"),
        ("ann/15012024", "ann/03032024"),
        ("ann/11-2023", "ann/02-2024"),
        ("ann/day-7", "ann/day1"),
        ("ann/visit2", "ann/6months"),
        ("ann/exam001", "ann/exam002"),
    ],
)
def test_what_nothing_orders_is_not_ordered(out, names):
    result = Study(out).result("a").with_record(facts={}).with_source(patient="ann")
    assert set(find_visits({name: [result] for name in names}).values()) == {Visit("ann", None, None)}


@pytest.mark.parametrize(
    ("stated", "second", "linked"),
    [("Anonymous", {}, False), ("ANON0042", {}, True), ("7", {"sex": "M"}, False), ("7", {"age_years": 70}, False)],
)
def test_an_id_links_visits_unless_it_is_nobodys_or_several_peoples(out, stated, second, linked):
    result, facts = Study(out).result("a"), {"patient_id": stated, "sex": "F", "age_years": 40}
    visits = {"p1": {"study_date": "2020-01-01"}, "p2": {"study_date": "2021-01-01"} | second}
    found = find_visits({x: [result.with_record(facts=facts | visits[x]).with_source(patient=x)] for x in visits})
    assert [visit[:2] for visit in found.values()] == ([(stated, 1), (stated, 2)] if linked else [("p1", 1), ("p2", 1)])


@pytest.mark.parametrize(
    ("root", "folders"),
    [
        ("", ("ann/baseline", "ann/6months")),
        ("", ("ann_before", "ann_after")),
        ("", ("baseline/ann", "1year/ann")),
        ("", ("ann/V2", "ann/V10")),
        ("ann", ("ann/visit1", "ann/visit2")),
    ],
)
def test_folders_say_whose_visits_they_hold(tmp_path, root, folders):
    for seed, name in enumerate(folders):
        save(tmp_path / "in" / name / "sa.nii", phantom(seed)[0])
    study = Study(segment_fixed(tmp_path / "in" / root, tmp_path / "out"))
    found = {x.results[0].source.place: cells(x.row, "patient", "visit") for x in study.subjects().by_name.values()}
    assert [found[str(tmp_path / "in" / name / "sa.nii")] for name in folders] == [["ann", 1], ["ann", 2]]


@pytest.mark.parametrize(
    ("names", "second", "parted"),
    [
        (("HCM/study1", "HCM/study2"), {"sex": "M"}, True),
        (("P1/visit1", "P1/visit2"), {"patient_id": "X2"}, True),
        (("scan_20240105", "scan_20240207"), {}, False),
    ],
)
def test_a_folder_does_not_make_two_people_one(out, names, second, parted):
    result, first = Study(out).result("a").with_source(patient=None), {"sex": "F"} | dict.fromkeys(second, "F")
    found = find_visits({x: [result.with_record(facts=facts)] for x, facts in zip(names, (first, second), strict=True)})
    assert [(visit.number, visit.parted) for visit in found.values()] == [(1, parted)] * 2


def test_unordered_visits_are_said_to_be_so(tmp_path):
    for seed, name in enumerate(("rest", "stress")):
        save(tmp_path / "in" / "ann" / name / "sa.nii", phantom(seed)[0])
    found = table(segment_fixed(tmp_path / "in", tmp_path / "out"))
    assert [(row["visit"], "neither dates nor names" in row["notes"]) for row in found.values()] == [("", True)] * 2
    assert not changes(tmp_path / "out")


def test_a_change_that_may_not_be_the_hearts_is_flagged(out):
    correct(out, "b", remove="RV", slice=3)
    assert "visit 1 alone being corrected" in changes(out)["rv_edv_ml"]["flags"]
    assert "alone being corrected" in table(out)["a"]["flags"]
    correct(out, "a", remove="LV", slice=3)
    found = [changes(out)[f"{x}_edv_ml"]["flags"] for x in ("rv", "lv")]
    assert "visit 1 alone" in found[0] and "visit 2 alone" in found[1]
    correct(out, "a", undo=True)
    correct(out, "a", remove="RV", slice=3)
    assert [changes(out)[f"{x}_edv_ml"]["flags"] for x in ("rv", "lv")] == ["", ""]

    result = (study := Study(out)).result("b")
    end = {"structure": "LV", "slice": 1, "chance": 0.4, "voxels": -900}
    frames = [replace(frame, unsure_ends=[end]) for frame in result.record.frames]
    study.update(result.with_record(frames=frames))
    correct(out, "a", undo=True), correct(out, "b", undo=True)
    assert ["doubtful end slice in visit 1" in changes(out)[f"{x}_ef_percent"]["flags"] for x in ("lv", "rv")] == [1, 0]
    study.update(replace(result, made=result.made._replace(weights=WeightsId("other.pt", "f" * 16))))
    correct(out, "a", accept=True)
    assert "same weights" in changes(out)["lv_mass_g"]["flags"]
    correct(out, "b", exclude="motion")
    assert not changes(out)


@pytest.mark.parametrize("keep", [[], ["--keep", "sex,age_years,group"]])
def test_the_shared_copy_links_visits_by_days_and_keeps_only_what_is_asked_for(out, tmp_path, keep):
    main(["share", str(out), "--output_dir", str(copy := tmp_path / "copy"), *keep])
    a, b, c = (table(copy)[row["shared_as"]] for row in rows(out / "shared_as.csv"))
    assert a["patient"] == b["patient"] != c["patient"] and cells(a, "visit", "days_from_first") == ["2", "425"]
    assert changes(copy)["lv_edv_ml"]["change"] == changes(out)["lv_edv_ml"]["change"]
    assert [*cells(a, "sex", "age_years"), *cells(c, "age_years", "group")] == (
        ["F", "90", "45", "MYOCARDITIS"] if keep else [""] * 4
    )
    texts = " ".join(path.read_text() for path in copy.rglob("*") if path.suffix in (".csv", ".json", ".html", ".md"))
    assert [word in texts for word in ("ID7781", "2024-03", '"age_years": 91', "MYOCARDITIS")] == [0, 0, 0, bool(keep)]
    with refused("--keep is patient_id"):
        main(["share", str(out), "--output_dir", str(tmp_path / "other"), "--keep", "patient_id"])


def test_a_second_read_starts_from_the_automatic_result_and_changes_nothing_of_the_first(out):
    automatic = table(out)["a"]
    correct(out, "a", remove="RV", slice=3, accept=True, reader="Kim")
    correct(out, "c", exclude="arrhythmia", reader="Kim")
    first, mask = table(out), (out / "a_seg.nii.gz").read_bytes()
    page = review_client(out, read="again").get("/").text
    assert not any(word in page for word in ("Kim", "arrhythmia", "RV in slice 3", "alone being corrected"))
    with refused("no edit to undo"):
        correct(out, "a", undo=True, read="again")
    assert "Edited: MYO in slice 2 of frame" in correct(out, "a", remove="MYO", slice=2, read="again", reader="Kim")
    assert (table(out), (out / "a_seg.nii.gz").read_bytes()) == (first, mask)
    reads = {(row.pop("subject"), row.pop("read")): row for row in rows(out / "reads.csv")}
    assert list(reads) == [("a", "again"), ("a", "main"), ("c", "main")]
    assert reads["a", "main"] | {"subject": "a"} == first["a"]
    assert cells(reads["a", "again"], "rv_edv_ml", "accepted") == [automatic["rv_edv_ml"], ""]


def test_two_reads_are_compared_on_what_both_accepted(out, capsys, caplog):
    automatic, rv = table(out), voxels(out / "a_seg.nii.gz") == RV
    for name in "abc":
        correct(out, name, accept=True)
    correct(out, "a", remove="RV", slice=3, accept=True, read="second")
    correct(out, "b", accept=True, read="second")
    main(["compare", str(out), "--reads", "main,second"])
    found = {row["measurement"]: row for row in rows(out / "agreement.csv")}
    counts = rv[..., [int(automatic["a"][key]) - 1 for key in ("ed_frame", "es_frame")]].sum(axis=(0, 1))
    kept = 1 - counts[2] / counts.sum(axis=0)
    lost_ml = (1 - kept[0]) * float(automatic["a"]["rv_edv_ml"])
    expected = [2, -lost_ml / 2, np.mean([*(2 * kept / (1 + kept)), 1, 1]), 1]
    assert list(map(float, cells(found["rv_edv_ml"], "n", "bias", "dice", "both_automatic"))) == pytest.approx(
        expected, abs=0.01
    )
    assert found["lv_edv_ml"]["both_automatic"] == "2"
    assert "1 of 2 pairs are the same automatic mask" in capsys.readouterr().out
    assert "Not accepted in second:\n  c" in caplog.text
    methods = (out / "methods.md").read_text()
    assert "Of 2 subjects, two reads" in methods and f"RV EDV {-lost_ml / 2:+.1f} ml" in methods
    with refused("has no read third", "main, second"):
        main(["compare", str(out), "--reads", "main,third"])


def test_the_methods_take_the_later_read_less_the_earlier_in_a_shared_copy_too(out, tmp_path):
    for name in "ab":
        correct(out, name, accept=True, read="first")
        correct(out, name, remove="RV", slice=3, accept=True, read="again")
    main(["share", str(out), "--output_dir", str(tmp_path / "copy")])
    assert all("RV EDV -" in (folder / "methods.md").read_text() for folder in (out, tmp_path / "copy"))


def test_reads_with_no_value_in_common_are_refused(out):
    correct(out, "a", accept=True, read="Main")
    correct(out, "a", remove="all", slice=list(range(1, voxels(out / "a_seg.nii.gz").shape[2] + 1)), read="none")
    correct(out, "a", accept=True, read="none")
    with refused("no measurement has a value in both"):
        main(["compare", str(out), "--reads", "main,none"])


@pytest.mark.parametrize("own", [False, True])
def test_readings_that_are_uavits_own_values_get_a_warning(out, tmp_path, caplog, own):
    lines = [f"{name},{float(row['lv_edv_ml']) + (not own) * 3:.1f}" for name, row in table(out).items()]
    (readings := tmp_path / "readings.csv").write_text("\n".join(["subject,LV EDV", *lines]))
    main(["compare", str(out), str(readings)])
    assert ("uavit's own unreviewed" in caplog.text) == own
