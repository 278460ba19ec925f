"""Normal ranges: the shipped table, and a lab's own."""

import numpy as np
import openpyxl
import pytest

from scripts.cli import main
from scripts.core.faults import InputError
from scripts.evaluation.ranges import read_ranges
from scripts.measures.reference import outside, ranges_for, shipped_ranges
from scripts.review.describing import describe_subject
from scripts.study.store import Study

from ..helpers import refused, save, table
from ..phantoms import phantom

ROW = {"lv_ef_percent": 52.0, "rv_ef_percent": 73.0, "lv_edv_ml": 400.0}
PRINTED = """\
,Men,Women
"LV EDV, ml/m2",49 to 102,46 to 90
"LV EF, %",51 to 77,54 to 79
"LV mass, g/m2",39 to 72,33 to 56
"RV EDV, ml/m2",47 to 116,44 to 99
"RV ESV, ml/m2",16 to 52,13 to 43
"RV EF, %",44 to 72,47 to 75
"""


def read(tmp_path, text):
    (tmp_path / "ranges.csv").write_text(text, encoding="utf-8")
    return sorted(read_ranges(tmp_path / "ranges.csv"))


@pytest.mark.parametrize(
    ("facts", "more", "marked"),
    [
        ({"sex": "M", "age_years": 18}, {}, ["rv_ef_percent"]),
        ({"sex": "F"}, {}, ["lv_ef_percent"]),
        ({"sex": "F"}, {"lv_ef_percent": 54.0, "lv_edv_ml_m2": 91.0}, ["lv_edv_ml_m2"]),
        ({"sex": "M", "age_years": 17.9}, {}, []),
        ({"sex": "O"}, {}, []),
        ({"age_years": 50}, {}, []),
    ],
)
def test_a_mark_takes_a_sex_an_adult_and_the_value(facts, more, marked):
    assert outside(ROW | more, ranges_for(ROW | more | facts, shipped_ranges())) == marked


def test_the_shipped_table_is_the_printed_one(tmp_path):
    assert read(tmp_path, PRINTED) == sorted(shipped_ranges())


@pytest.mark.parametrize(
    "text",
    [
        "measurement,sex,low,high\nrv_ef_percent,M,40.5,70\nrv_ef_percent,F,45,75\n",
        "\ufeffOurs;;\r\n\r\nSex;Parameter;Upper limit;Lower limit;Source\r\nmale;RVEF (%);70;40,5;ours\r\n;;;;\r\n"
        "Female;RV ejection fraction;75%;45%;\r\nChecked in May\r\n",
        "Name\tUnit\tMen min\tMen max\tWomen min\tWomen max\nRight ventricle\nEF\t%\t40.5\t70\t45\t75\n",
        'Measurement,Sex,Normal range\nRV EF,m,"40,5\u201370"\nRV EF,w,45 - 75\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == [("rv_ef_percent", "F", 45, 75), ("rv_ef_percent", "M", 40.5, 70)]


def test_a_workbook_with_percent_cells_and_one_range_for_both_sexes(tmp_path):
    book = openpyxl.Workbook()
    for row in (["measurement", "low", "high"], ["LVEF", 0.55, 0.75]):
        book.active.append(row)
    book.active["B2"].number_format = book.active["C2"].number_format = "0%"
    book.save(tmp_path / "ranges.xlsx")
    assert read_ranges(tmp_path / "ranges.xlsx") == [("lv_ef_percent", "F", 55, 75), ("lv_ef_percent", "M", 55, 75)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "no ranges"),
        ("lv_ef_precent,M,50,70", "line 2: 'lv_ef_precent' is no measurement"),
        ("lv_ef_percent,1,50,70", "neither M nor F"),
        ("lv_ef_percent,M,70,50", "a high one above"),
        ("lv_ef_percent,M,50,", "a high one above"),
        ("lv_ef_percent,M,about 50,70", "'about 50' is no number"),
        ("lv_ef_percent,M,0.5,0.7", "in percent"),
        ("lv_ef_percent,M,50,5,70", "decimal commas"),
        ("lv_ef_percent,M,50,70\nLVEF,M,52,70", "line 3: lv_ef_percent has a second range"),
    ],
)
def test_a_table_that_is_not_clear_is_refused_with_the_cause(tmp_path, rows, cause):
    with pytest.raises(InputError, match=f"ranges.csv: .*{cause}"):
        read(tmp_path, f"measurement,sex,low,high\n{rows}\n")


def test_a_folder_keeps_a_labs_ranges_and_a_copy_has_marks_only_with_sex_and_age(tmp_path):
    masks, out, own = tmp_path / "masks", tmp_path / "out", tmp_path / "own.csv"
    save(masks / "a" / "a_seg.nii.gz", np.stack([phantom(1, phase)[1] for phase in (0.0, 1.0)], axis=-1))
    (masks / "a" / "Info.cfg").write_text("Sex: female\nAge: 50\nHeight: 120\nWeight: 30")

    def run(command, folder, *options):
        main([command, str(folder), *map(str, options)])
        [row] = table(options[1] if "--output_dir" in options else folder).values()
        return row

    shipped = run("measure", masks, "--output_dir", out)
    assert float(shipped["lv_edv_ml_m2"]) > 90 and "lv_edv_ml_m2" in shipped["outside_reference"].split("; ")
    assert "Kawel-Boehm" in (out / "methods.md").read_text()
    own.write_text("measurement;sex;low;high\nLV EDV index;F;10;500\nLV ESV;F;1;2,5\n")
    row = run("measure", out, "--reference", own)
    assert (row["outside_reference"], row["flags"]) == ("lv_esv_ml", shipped["flags"])
    assert "the lab's own" in (out / "methods.md").read_text()

    own.write_text("no table")
    with refused("own.csv", "no ranges"):
        run("measure", out, "--reference", own)
    [subject] = Study(out).subjects().by_name.values()
    assert describe_subject(subject, [False])["reference"] == {"lv_edv_ml_m2": [10, 500], "lv_esv_ml": [1, 2.5]}
    assert run("measure", out, "--output_dir", tmp_path / "new")["outside_reference"] == "lv_esv_ml"
    for keep, marks in (("group", ""), ("sex", ""), ("sex,age_years", "lv_esv_ml")):
        assert run("share", out, "--output_dir", tmp_path / keep, "--keep", keep)["outside_reference"] == marks
