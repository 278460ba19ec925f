import io
import re

import pandas as pd
import yaml

from scripts import __version__
from scripts.cli import main
from scripts.core.weights import WeightsId
from scripts.export.methods import RELEASED_WEIGHTS, methods_text
from scripts.export.tables import table_texts
from scripts.measures.table import every_measurement
from scripts.study import Study
from scripts.study.subjects import Subjects

from ..fixed import WEIGHTS
from ..helpers import MARKUP, ROOT


def test_the_dictionary_describes_every_column_as_pandas_loads_it(results):
    main(["correct", str(results), "pair", "--exclude", "n/a", "--reader", "=1+1"])
    dictionary = pd.read_csv(results / "data_dictionary.csv")
    assert dictionary[["meaning", "method"]].notna().all(axis=None)
    assert set(dictionary["table"]) == {"measurements.csv", "segments.csv", "volumes.csv"}
    for name, entries in dictionary.groupby("table"):
        table = pd.read_csv(results / name)
        assert list(table) == list(entries["column"])
        assert set(table.select_dtypes("number")) >= set(entries["column"][entries["type"] != "text"])
    table = pd.read_csv(results / "measurements.csv", index_col="subject")
    assert table.loc["cine", "lv_gcs_percent"] < 0 and f"'{MARKUP}" in table.index
    assert list(table.loc["pair", ["excluded", "reader"]]) == ["'n/a", "'=1+1"]


def test_any_structure_has_a_meaning_and_a_method():
    assert all(m.meaning and m.method for m in every_measurement(["LV", "SCAR", "Thymus"]))


def test_frames_that_are_only_named_ed_and_es_leave_no_text_among_numbers(results, tmp_path):
    for phase, path in zip(("ED", "ES"), sorted((results / "pair").glob("*_seg.nii.gz")), strict=True):
        (tmp_path / "masks").mkdir(exist_ok=True)
        path.rename(tmp_path / "masks" / f"a_{phase}.nii.gz")
    main(["measure", str(tmp_path / "masks")])
    volumes = pd.read_csv(tmp_path / "masks" / "volumes.csv")
    assert list(volumes["phase"]) == ["ED", "ES"] and volumes["frame"].isna().all()
    assert pd.read_csv(tmp_path / "masks" / "measurements.csv")["ed_frame"].isna().all()
    methods = (tmp_path / "masks" / "methods.md").read_text()
    assert "1 subject were made outside uavit" in methods and "weights" not in methods and "interval" not in methods


def test_the_methods_say_what_happened(results):
    main(["correct", str(results), "pair", "--remove", "RV", "--slice", "2", "--accept", "--reader", "Ann Lee"])
    main(["correct", str(results), "cine", "--exclude", "Bob moved", "--reader", "Ann Lee"])
    methods, table = (results / "methods.md").read_text(), pd.read_csv(results / "measurements.csv")
    assert "Of 4 subjects, 3 were measured" in methods and "That leaves 2 subjects" in methods
    assert "1 named reader, 1 was corrected, 1 was accepted and 1 was excluded" in methods
    flagged = re.search(r"(\d) \w+ flagged for checking( \((\d))?", methods)
    assert int(flagged[3] or flagged[1]) == table["flags"].notna().sum() - 1  # the unread file's is no flag
    assert WEIGHTS.digest in methods and "were not calibrated" in methods
    assert not any(word in methods for word in ("ACDC", "Mosteller", "valve", "Ann", "Bob"))


def test_the_released_weights_are_said_to_follow_acdc(results, monkeypatch):
    assert WeightsId.of(ROOT / "models").digest in RELEASED_WEIGHTS, "add the digest, if they have the same conventions"
    monkeypatch.setattr("scripts.export.methods.RELEASED_WEIGHTS", {WEIGHTS.digest})
    assert "papillary" in methods_text(Study(results).subjects(), 0)


def test_a_folder_with_no_subject_has_empty_tables():
    texts = table_texts(Subjects([]), {}, [])
    assert pd.read_csv(io.StringIO(texts["measurements.csv"])).empty and "No subject" in texts["methods.md"]


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__
