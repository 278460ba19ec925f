"""Installing into a fresh venv outside the checkout. Run by `make test-install`; it installs the last commit."""

import sys

import pytest

from ..helpers import ROOT, flags, rows, shell, tiny


def succeed(command, cwd):
    result = shell(command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    succeed([sys.executable, "-m", "venv", folder], folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_uavit_works_and_writes_nothing_beside_itself(venv, phantoms, tmp_path, source):
    pip, uavit, package = venv / "bin" / "pip", venv / "bin" / "uavit", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        succeed([pip, "wheel", "--no-deps", package], tmp_path)
        [package] = tmp_path.glob("*.whl")
    succeed([pip, "uninstall", "--yes", "uavit"], tmp_path)
    succeed([pip, "install", package], tmp_path)
    [site] = venv.glob("lib/*/site-packages")
    assert not (site / "scripts").exists()
    before = {path: path.stat().st_mtime_ns for path in (site / "uavit").rglob("*")}

    assert str(site / "uavit" / "models") in succeed(
        [uavit, "segment", phantoms / "phantom006", "--output_dir", "out"], tmp_path
    )
    assert rows(tmp_path / "out" / "measurements.csv")[0]["lv_edv_ml"]
    assert "uavit segment SCANS --checkpoint runs/" in succeed([uavit, "train", phantoms, *flags(tiny())], tmp_path)
    succeed([uavit, "bundle", "zoo"], tmp_path)
    assert "Apache License" in (tmp_path / "zoo" / "LICENSE").read_text()
    assert (tmp_path / "zoo" / "scripts" / "review" / "page" / "report.html").exists()
    assert before == {path: path.stat().st_mtime_ns for path in (site / "uavit").rglob("*")}
