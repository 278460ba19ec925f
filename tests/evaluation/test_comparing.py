import numpy as np
import pandas as pd
import pingouin
import pytest

from scripts.cli import main
from scripts.commands import compare as comparing
from scripts.measures.agreement import icc

from ..helpers import refused, table


@pytest.mark.parametrize("seed", range(4))
def test_the_icc_is_pingouins(seed):
    rng = np.random.default_rng(seed)
    readings = rng.normal(50, 10, (5 + 3 * seed, 1)) + rng.normal([0, 4], 3, (5 + 3 * seed, 2))
    long = pd.DataFrame([(*place, value) for place, value in np.ndenumerate(readings)], columns=["who", "by", "value"])
    theirs = pingouin.intraclass_corr(long, "who", "by", "value").set_index("Type")["ICC"]
    assert icc(readings) == pytest.approx(theirs.get("ICC2", theirs.get("ICC(A,1)")))


def compare(out, text, *options):
    (out.parent / "readings.csv").write_text(text, encoding="utf-8")
    main(["compare", str(out), str(out.parent / "readings.csv"), *options])
    return pd.read_csv(out / "agreement.csv").set_index("values")


def masses(out):
    return np.array([float(table(out)[name]["lv_mass_g"]) for name in ("pair", "cine")])


def test_the_automatic_and_the_corrected_values_each_have_their_agreement(results, capsys):
    before = masses(results)
    text = f"Name;Shoe size;LV mass\npair;44;{before[0] + 1}\ncine;41;{before[1] + 5}"
    spread = 1.96 * np.sqrt(8)
    expected = {"n": 2, "bias": -3, "lower": -3 - spread, "upper": -3 + spread, "mae": 3}
    found = compare(results, text)
    assert list(found.index) == ["automatic"]
    assert found.loc["automatic", list(expected)].to_dict() == pytest.approx(expected, abs=0.03)
    assert "Name: the subject\n  Shoe size: not used\n  LV mass: LV mass in g" in capsys.readouterr().out

    main(["correct", str(results), "pair", "--remove", "MYO", "--slice", "3"])
    lost = before[0] - masses(results)[0]
    found = compare(results, text)
    assert lost > 1 and found["bias"].to_dict() == pytest.approx(
        {"automatic": -3, "corrected": -3 - lost / 2}, abs=0.02
    )
    pair = pd.read_csv(results / "agreement_pairs.csv").iloc[0]
    assert (pair["subject"], pair["line"]) == ("pair", 2)
    assert list(pair[["reading", "automatic", "corrected"]]) == pytest.approx(before[0] + [1, 0, -lost], abs=0.02)
    assert len(list(results.glob("agreement*.png"))) == 2

    main(["correct", str(results), "pair", "--exclude", "motion"])
    assert compare(results, text)[["n", "bias"]].values.tolist() == [pytest.approx([1, -5], abs=0.02)]
    assert [path.name for path in results.glob("agreement*.png")] == ["agreement.png"]


def test_what_is_not_paired_is_named(results, caplog):
    comparing.log.addHandler(caplog.handler)
    with refused("none of its readings"):
        compare(results, "id,LVEF\nbob,55\npair,555", "--missing", "555")
    comparing.log.removeHandler(caplog.handler)
    assert all(words in caplog.text for words in ("line 2, 'bob'", "line 3: LVEF is 555", "cine"))
    assert not (results / "agreement.csv").exists()
