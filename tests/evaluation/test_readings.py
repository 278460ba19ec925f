import datetime
import random

import openpyxl
import pytest

from scripts.core.faults import InputError
from scripts.evaluation.readings.pairing import Options, read_readings
from scripts.measures.table import every_measurement

MEASUREMENTS = every_measurement(["RV", "MYO", "LV", "SCAR", "Thymus"])
OURS = {"lv_edv_ml": 150.0, "lv_esv_ml": 60.0, "lv_ef_percent": 60.0, "lv_mass_g": 120.0, "rv_edv_ml": 160.0}
SUBJECTS = [
    OURS | {"subject": name, "patient_id": patient, "study_date": date}
    for name, patient, date in (
        ("patient001", None, None),
        ("patient002", None, None),
        ("patient004", None, None),
        ("Smith", "0815", "2012-03-04"),
        ("Jones_visit1", "J7", "2015-06-25"),
        ("Jones_visit2", "J7", "2016-07-01"),
        ("Kim/baseline", "K1", None),
        ("site1/ann", None, None),
        ("site2/ann", None, "2019"),
    )
]


def found(path, subjects=SUBJECTS, **options):
    readings = read_readings(path, MEASUREMENTS, subjects, Options(**options))
    return {f"{name} {m.column}": round(own.value, 6) for (name, m), own in readings.values.items()}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "readings.csv").write_text(text, encoding="utf-8")
        return found(tmp_path / "readings.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "subject,lv_ef_percent,lv_edv_ml\npatient001,58.5,142\npatient004,41,1200.5",
        "\ufeffReadings\n\nPatient ID;LVEF (%);LV EDV [mL]\nPatient 1;58,5;142\n;;\nPATIENT-004;41 %;1 200,5 ml\n",
        "Reader\tNo\tEjection fraction\tend-diastolic volume\nLA\t1\t58.5\t142\nLA\t4\t41\t1'200.5",
        "id,LVEF\uff08%\uff09,LVEDV\n,%,ml\n1,58.5,142\n4.0,41,1.2005e3\nTotal,99.5,1342.5",
        'case,EF LV,LVEDV,RVEF\npatient001,"58,5",142,n/a\npatient004,41,"1.200,5",#DIV/0!\nbob,5,5,5',
        "Proband|EF|EDV (l)\npatient001.nii.gz|0.585|0.142\npatient004|0.41|1.2005",
        'Name,EF,EDV (mm3)\npatient001,58.5,"142,000"\npatient004,41,"1,200,500"',
        "Nr;Subject;M;MI;Mass (kg);EF;EDV\n4;patient001;1;2;70;58,5;142\n1;patient004;1;2;80;41;1200,5",
        ";Left ventricle;;LA\nSubject;EF;EDV;EDV\npatient001;58,5;142;50\npatient004;41;1200,5;60",
        "Subject;Function;Volumes\n;EF;EDV\npatient001;58,5;142\npatient004;41;1200,5",
        "Subject;EF;EDV;RVEDV;RVEF\npatient001;58,5;142;999;99\npatient004;41;1200,5;-99;0\npatient002;-1;9999",
    ],
)
def test_tables_as_people_type_them(read, text):
    assert read(text) == {
        **{"patient001 lv_ef_percent": 58.5, "patient001 lv_edv_ml": 142},
        **{"patient004 lv_ef_percent": 41, "patient004 lv_edv_ml": 1200.5},
    }


@pytest.mark.parametrize(
    ("text", "whose"),
    [
        ("Name;Slices;LVEF\nSmith;4;50", "Smith"),
        ("Name;Slices;LVEF\nMiller;4;50", None),
        ("Nr;Name;LVEF\n4;Miller;50", None),
        ("Name;Visit;LVEF\nSmith;1;50", "Smith"),
        ("Name;Visit;LVEF\nMiller;1;50", None),
        ("Name;Visit;LVEF\nJones;2;50", "Jones_visit2"),
        ("MRN;Visit;LVEF\nJ7;V2;50", "Jones_visit2"),
        ("MRN;Visit;LVEF\nJ7;3;50", None),
        ("MRN;Time point;LVEF\nK1;Baseline;50", "Kim/baseline"),
        ("MRN;Time point;LVEF\nK1;follow-up;50", None),
        ("Name;Datum;LVEF\nSmith;20190304;50", None),
        ("Name;Reading date;LVEF\nSmith;2019;50", None),
        ("Name;Exam;LVEF\nSmith;Mar 2019;50", None),
        ("Name;Calories;LVEF\nSmith;2400;50", "Smith"),
        ("Name;Jahr;LVEF\nSmith;2019;50", None),
        ("Name;Visit;LVEF\nSmith;2019-03-04;50", None),
        ("Name;Date;LVEF\nSmith;03/2012;50", "Smith"),
        ("No;LVEF\n1;50", "patient001"),
        ("Study;Patient;LVEF\nACDC;4;50", "patient004"),
        ("Hospital number;LVEF\n0815;50", "Smith"),
        ("ID;Subject;LVEF\n4;patient001;50", "patient001"),
        ("Patient ID;LVEF\n815;50", "Smith"),
        ("Patient ID;Date;LVEF\n0815;2019-03-04;50", None),
        ("Patient ID;Year;LVEF\n0815;2019;50", None),
        ("Patient ID;Untersucht am;LVEF\n0815;4.3.2019;50", None),
        ("Patient ID;Date of birth;LVEF\n0815;4.3.1960;50", "Smith"),
        ("Patient ID;Scan date;Previous scan;LVEF\n0815;2019-03-04;2012-03-04;50", None),
        ("Patient ID;Date;LVEF\n0815;03/04/2012;50\nMiller;25/04/2012;50", None),
        ("Patient ID;Date;LVEF\n0815;03/04/2012;50\nMiller;04/25/2012;50", "Smith"),
        *(
            (f"Patient ID;Study date;LVEF\nJ7;{date};50", "Jones_visit1")
            for date in (
                "25.06.15",
                "6/25/2015 9:30 AM",
                "20150625",
                "25 Jun 2015",
                "June 25, 2015",
                "42180",
                "June 2015",
                "2015",
            )
        ),
        ("Subject;Date;LVEF\nsite2/ann;2019-05-05;50", "site2/ann"),
        ("Subject;Patient ID;LVEF\nSmith_2019;0815;50\npatient001;;", None),
    ],
)
def test_a_row_is_paired_on_identity(read, text, whose):
    assert read(text) == ({f"{whose} lv_ef_percent": 50} if whose else {})


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (";Right ventricle\nSubject;EDV\nSmith;100", {"rv_edv_ml": 100}),
        ("Right ventricle\n\nSubject;EDV;LVEF;Mass\nSmith;100;50;30", {"rv_edv_ml": 100, "lv_ef_percent": 50}),
        ("Volumes and BSA\nSubject;EDV\nSmith;100", {"lv_edv_ml": 100}),
        (";LA\nSubject;EDV\nSmith;100", {}),
        ("Left atrium\nSubject;EDV;Heart rate\nSmith;100;60", {"heart_rate_bpm": 60}),
        (";indexed to BSA\nSubject;EDV;EF\nSmith;100;50", {"lv_edv_ml_m2": 100, "lv_ef_percent": 50}),
        (";RV;;LV\nSubject;EDV;EDVi;EDV\nSmith;100;55;90", {"rv_edv_ml": 100, "rv_edv_ml_m2": 55, "lv_edv_ml": 90}),
        ("Subject;EDV (ml);\n;RV;LV\nSmith;100;90", {"rv_edv_ml": 100, "lv_edv_ml": 90}),
        ("Subject;Chamber;EDV\nSmith;RV;100\nSmith;LA;30\nSmith;left;90", {"rv_edv_ml": 100, "lv_edv_ml": 90}),
        ("Aortic stenosis, right after surgery\nSubject;Dominance;EDV\nSmith;right;100", {"lv_edv_ml": 100}),
        ("Ejection fraction;\nSubject;EF\nSmith;50", {"lv_ef_percent": 50}),
        (";EDV;;EF\nSubject;RV;LV;RV\nSmith;100;90;50", {"rv_edv_ml": 100, "lv_edv_ml": 90, "rv_ef_percent": 50}),
        ("Subject;Unit;EDV\nSmith;ml/m²;50\nSmith;ml;90", {"lv_edv_ml_m2": 50, "lv_edv_ml": 90}),
        (
            "Subject;LVM;LVMi;RVSVi;EDV/BSA\nSmith;100;55;40;70",
            {"lv_mass_g": 100, "lv_mass_g_m2": 55, "rv_sv_ml_m2": 40, "lv_edv_ml_m2": 70},
        ),
        (
            "Subject;LV mass (kg);Cardiac index;GCS\nSmith;0,13;3,125;-9",
            {"lv_mass_g": 130, "lv_co_l_min_m2": 3.125, "lv_gcs_percent": -9},
        ),
        (
            "Subject;Scar (%);Thymus volume (mm3);MAPSE (cm)\nSmith;0;2500;1,2",
            {"scar_percent": 0, "thymus_ml": 2.5, "mapse_mm": 12},
        ),
        ("Subject;Structure name;EDV\nSmith;RV;100", {"rv_edv_ml": 100}),
        (
            "Subject;EF;EDV;RVEF;Comment\nSmith;50;155¹;n.d.\nKim;;;;RV not seen",
            {"lv_ef_percent": 50, "lv_edv_ml": 155},
        ),
        ("Subject;LVED volume;LV mass (ED);LV mass/volume\nSmith;100;80;0,8", {"lv_edv_ml": 100, "lv_mass_g": 80}),
        ("Subject,ESV,EF\nSmith,45,62,\nMiller,60,60,", {"lv_esv_ml": 45, "lv_ef_percent": 62}),
        ("Subject,EDV,ESV\nSmith,142.375,99", {"lv_edv_ml": 142.375, "lv_esv_ml": 99}),
    ],
)
def test_a_heading_is_read_in_its_context(read, text, values):
    assert read(text) == {f"Smith {column}": value for column, value in values.items()}


@pytest.mark.parametrize(
    ("text", "cause", "options", "settled"),
    [
        ("Nr;Proband;LVEF\n1;77;50", "may be in 'Nr'", {"columns": "Nr=subject"}, "patient001 lv_ef_percent"),
        ("ID;EF\nSmith;50\npatient001;x", "--missing x", {"missing": "X"}, "Smith lv_ef_percent"),
        ("ID;RV EF;ESV\nSmith;;50", "the right one's", {"columns": "ESV=rv_esv_ml"}, "Smith rv_esv_ml"),
        ("ID;Einheit;LVEDV\nSmith;ml/m2;50", "has 'ml/m2'", {"columns": "Einheit=chamber"}, "Smith lv_edv_ml_m2"),
        (
            "ID;Name;LVEF\n4;Miller;50",
            "may be in 'ID' or 'Name'",
            {"columns": "id=subject"},
            "patient004 lv_ef_percent",
        ),
        (
            "Subject;MRN;EF\npatient001;0815;50",
            "different subjects",
            {"columns": "MRN=patient_id"},
            "Smith lv_ef_percent",
        ),
        ("ID;LVEF;EF (%)\nSmith;50;51", "LVEF and EF (%) both give", {"columns": "3=ignore"}, "Smith lv_ef_percent"),
        ("ID;Reader;EF\nSmith;A;51\nSmith;B;50", "two rows", {"where": "Reader=B"}, "Smith lv_ef_percent"),
        (";Rechts\nID;EDV\nSmith;50", "'Rechts' may say which", {"columns": "EDV=rv_edv_ml"}, "Smith rv_edv_ml"),
        ("LV and RV\nID;EDV\nSmith;50", "'LV and RV' may say which", {"columns": "EDV=rv_edv_ml"}, "Smith rv_edv_ml"),
        ("ID;EDV\nSmith;50\n* indexed to BSA", "with line 3", {"columns": "EDV=lv_edv_ml_m2"}, "Smith lv_edv_ml_m2"),
        (
            "Study of RV pacing\nID;EF\nSmith;50",
            "may say which",
            {"columns": "EF=lv_ef_percent"},
            "Smith lv_ef_percent",
        ),
        ("ID;Kammer;EDV\nSmith;RV;50", "has 'RV'", {"columns": "Kammer=chamber"}, "Smith rv_edv_ml"),
        ("ID;Visit;EF;EDV\nSmith;1;50;\nSmith;2;;90", "two rows", {"where": "Visit=1"}, "Smith lv_ef_percent"),
        ("ID;Height;Mass\nSmith;170;50", "the body's", {"columns": "Mass=lv_mass_g"}, "Smith lv_mass_g"),
        ("ID;Scar\nSmith;50", "scar_ml or scar_percent", {"columns": "Scar=scar_percent"}, "Smith scar_percent"),
        ("ID;EDV (mm3)\nSmith;50,000", "--decimal", {"decimal": "point"}, "Smith lv_edv_ml"),
        ("ID;EF\nSmith;50\npatient001;555", "--missing 555", {"missing": "555"}, "Smith lv_ef_percent"),
        ("ID;Auswurf\nSmith;50", "no row names", {"columns": "Auswurf=lv_ef_percent"}, "Smith lv_ef_percent"),
    ],
)
def test_what_is_ambiguous_is_named_with_the_option_that_settles_it(read, text, cause, options, settled):
    with pytest.raises(InputError) as error:
        read(text)
    assert cause in str(error.value) and f"--{next(iter(options))}" in str(error.value)
    assert read(text, **options) == {settled: 50}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,LVEF\nann,50", "may be site1/ann or site2/ann"),
        ("id,LVEF\nJ7,50", "may be Jones_visit1 or Jones_visit2"),
        ("id,LVEF\npatient001,50\nPatient 1,51", "two rows"),
        ("id,LVEF\npatient001,50,5", "decimal commas"),
        ("id,LVEF,LVEDV,Comment\npatient001,50,5,142,", "decimal commas"),
        ("id,Weight,LVEF,Note\npatient001,70,5,60\npatient002,80,55,ok", "decimal commas"),
        ("id,Chamber,EDV\npatient001,2,150", "'Chamber 2' may say"),
        ("id,Age,Mass,EF\npatient001,50,70,55", "the body's"),
        ("id,LVEF,\npatient001,50,5", "decimal commas"),
        ("id,LVEF,LVEDV\npatient001,50,5\npatient002,50,140\npatient004,50,140", "decimal commas"),
        ("id;EF;EDV (mm3)\nSmith;58,5;265,700", "comes to 0.2657 ml"),
        ("id,ESV\nSmith,0.06", "check its unit"),
        ("id,LVEF\npatient001,50-55", "is no number"),
        ("id,LV mass\npatient001,70 kg", "cannot be"),
        ("id,LVEF\npatient001,0.5\npatient002,55", "a fraction there"),
        ("id,EDV\npatient001,150\nRight ventricle,\npatient002,150", "with line 3"),
        ("id,LVEDV\npatient001,150\nid,RVEDV\npatient002,150", "second table"),
        (",indexed to height\nid,LVEDV\npatient001,80", "may be indexed"),
        ("", "no row names"),
        ("Nr,LVEF\n1,50\n2,50\n3,50", "may be in 'Nr'"),
        ("ID,Proband,LVEF\n1,Miller,50\n2,Meier,50", "may be in 'ID'"),
        ("Proband,Reader,LVEF\nMiller,Smith,50", "no column names"),
        ("id,Chamber,EDV\npatient001,RV,150\npatient002,,150", "'Chamber empty' may say"),
        (",,RV\nid,EDV,ESV\npatient001,150,60", "the right one's"),
        ("id,EF,EDV,Note\npatient001,55,52,142", "decimal commas"),
        *(
            (f"{title}\nid,EDV\npatient001,150", "may say which")
            for title in ("Rechter Ventrikel", "Ventricule droit", "右心室", "Table 2. Right-ventricular volumes")
        ),
        ("Indexiert\nid,EDV\npatient001,80", "may be indexed"),
    ],
)
def test_it_does_not_guess(read, text, cause):
    with pytest.raises(InputError, match=r"readings\.csv") as error:
        read(text)
    assert cause in str(error.value)


def test_a_number_is_a_name_only_among_subjects_that_are_numbered_alike(read):
    for names in (["Jones_visit1"], ["control1", "patient2"]):
        assert not read(
            "ID;LVEF\n1;50", subjects=[{"subject": x, "patient_id": None, "study_date": None} for x in names]
        )


def test_subjects_that_are_numbers_are_not_taken_from_a_count(read):
    subjects = [{"subject": x, "patient_id": None, "study_date": None} for x in "1234"]
    assert not read("Name;Scan;LVEF\nSmith;4;50", subjects=subjects)
    assert read("ID;Subject;LVEF\n1;3;50", subjects=subjects) == {"3 lv_ef_percent": 50}


def test_a_patients_id_is_not_the_number_of_a_folder(read):
    subjects = [{"subject": "case4", "patient_id": "0815", "study_date": None}]
    assert not read("MRN;LVEF\n4;50", subjects=subjects)
    assert read("Case;LVEF\n4;50", subjects=subjects) == {"case4 lv_ef_percent": 50}


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_rows_and_columns_and_unrelated_numbers_change_nothing(read, seed):
    rng = random.Random(seed)
    values = {name: rng.randrange(200, 800) / 10 for name in rng.sample(["patient001", "patient004", "Smith"], 2)}
    columns = [["Patient", *values], ["LVEF", *map(str, values.values())]]
    columns += [[heading, *rng.choices("124", k=2)] for heading in ("Nr", "Slices", "ID", "Age", "M")]
    rng.shuffle(columns)
    text = "\n".join(map(rng.choice(",;\t").join, zip(*columns, strict=True)))
    assert read(text) == {f"{name} lv_ef_percent": value for name, value in values.items()}


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "readings.xlsx"
    book.active.append(["Notes", "none"])
    sheet = book.create_sheet("RV")
    for row in (["MRN", "Date", "EF", "EDV"], [815, datetime.datetime(2012, 3, 4), 0.585, 142.375]):
        sheet.append(row)
    sheet["C2"].number_format = "0.0%"
    book.save(path)
    assert found(path) == {"Smith rv_ef_percent": 58.5, "Smith rv_edv_ml": 142.375}
    book.copy_worksheet(sheet).title = "LV"
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        found(path)
    assert found(path, sheet="lv") == {"Smith lv_ef_percent": 58.5, "Smith lv_edv_ml": 142.375}
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be read"):
        found(path)
