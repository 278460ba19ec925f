import numpy as np
import pandas as pd
import pingouin
import pytest

from scripts.cli import main
from scripts.measures.agreement import icc

from ..helpers import refused, rows, save, table
from ..measures.hearts import heart, measure

NAMES = ("patient001", "patient002", "patient010", "site1/ann", "site2/ann")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    for number, name in enumerate(NAMES):
        cine = np.stack([heart(radius, 8, (3, 3)).T for radius in (26 + number, 22 - number)], axis=-1)
        save(folder / name / "cine_seg.nii.gz", cine, np.diag([3, 3, 10, 1]))
    return measure(folder)


def compare(out, text):
    """`text` may hold {ef0}, {edv0} and so on: uavit's own values for the first three, plus 1, 2 and 6."""
    own = [table(out)[name] for name in NAMES[:3]]
    columns = {"ef": "lv_ef_percent", "edv": "lv_edv_ml"}
    values = {f"{key}{n}": round(float(own[n][c]) + (1, 2, 6)[n], 2) for key, c in columns.items() for n in range(3)}
    values |= {f"{key}c": str(value).replace(".", ",") for key, value in values.items()}
    (out.parent / "readings.csv").write_text(text.format(**values), encoding="utf-8")
    main(["compare", str(out), str(out.parent / "readings.csv")])
    return {row["measurement"]: row for row in rows(out / "agreement.csv")}


@pytest.mark.parametrize("seed", range(4))
def test_the_icc_is_pingouins(seed):
    rng = np.random.default_rng(seed)
    readings = rng.normal(50, 10, (5 + 3 * seed, 1)) + rng.normal([0, 4], 3, (5 + 3 * seed, 2))
    long = pd.DataFrame([(*place, value) for place, value in np.ndenumerate(readings)], columns=["who", "by", "value"])
    theirs = pingouin.intraclass_corr(long, "who", "by", "value").set_index("Type")["ICC"]
    assert icc(readings) == pytest.approx(theirs.get("ICC2", theirs.get("ICC(A,1)")))


@pytest.mark.parametrize(
    "text",
    [
        "subject,lv_ef_percent,lv_edv_ml\npatient001,{ef0},{edv0}\npatient002,{ef1},{edv1}\npatient010,{ef2},{edv2}",
        "\ufeffReadings; 2024\n\nPatient ID;LVEF (%);LV EDV [mL]\nPatient 1;{ef0c};{edv0c}\n;;"
        "\nPATIENT-002;{ef1c};{edv1c}\npatient_10;{ef2c} %;{edv2c} ml\n",
        "Reader\tNo\tEjection fraction\tend-diastolic volume\nA\t1\t{ef0}\t{edv0}"
        "\nA\t2\t{ef1}\t{edv1}\nB\t10\t{ef2}\t{edv2}",
        "id,LVEF\uff08%\uff09,LVEDV\n,%,ml\npatient001,{ef0},{edv0}\npatient002,{ef1},{edv1}\npatient010,{ef2},{edv2}",
        'case,EF LV,LVEDV,RVEF\npatient001,"{ef0c}",{edv0},n/a\npatient002,{ef1},{edv1},\npatient010,{ef2},{edv2},-',
    ],
)
def test_readings_as_people_type_them(out, text):
    found = compare(out, text)
    assert list(found) == ["lv_edv_ml", "lv_ef_percent"]
    for row in found.values():
        spread = 1.96 * np.sqrt(7)
        expected = {"n": 3, "bias": -3, "lower": -3 - spread, "upper": -3 + spread, "mae": 3}
        assert {key: float(row[key]) for key in expected} == pytest.approx(expected, abs=0.02)
    assert (out / "agreement.png").stat().st_size


def test_thousands_may_be_parted_by_a_space_or_an_apostrophe(out):
    plain = compare(out, "id;LVEDV\n1;1200\n2;1300,5\n10;90")
    assert compare(out, "id;LVEDV\n1;1 200\n2;1'300,5\n10;90") == plain


def test_what_is_not_matched_is_named(out, caplog):
    from scripts.reports import comparing

    comparing.log.addHandler(caplog.handler)
    assert compare(out, "id,LVEF,Shoe size\npatient001,{ef0},44\nbob,55,41")["lv_ef_percent"]["n"] == "1"
    comparing.log.removeHandler(caplog.handler)
    assert all(word in caplog.text for word in ("Shoe size", "bob", "patient002"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,LVEF\nann,50", "may be site"),
        ("id,LVEF,EF (%)\npatient001,50,51", "LVEF and EF (%) both give"),
        ("id,LVEF\npatient001,50\npatient001,51", "two rows"),
        ("id,LVEF\npatient001,50\nPatient 1,51", "are both patient001"),
        ("id,LVEF\npatient001,50,5", "decimal commas"),
        ("id,LVEF\npatient001,50-55", "is no number"),
        ("id,LVEF\npatient001,0.5\npatient002,55", "a fraction there"),
        ("id,age\npatient001,50", "no row names"),
    ],
)
def test_it_does_not_guess(out, text, words):
    with refused(words):
        compare(out, text)
