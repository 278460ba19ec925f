"""What `uavit export` writes, through a PACS and back. `make test-pacs` runs this; it needs Debian's orthanc."""

import json
import socket
import subprocess
import time
import urllib.request

import numpy as np
import pytest

from scripts.cli import main
from scripts.scans import LoadScand
from scripts.scans.layouts import survey

from ..helpers import DATA, needs_data, segment, voxels
from ..scans.dicoms import beating, cine, write


@pytest.fixture
def orthanc(tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run make test-pacs, which shuts the network out"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"HttpPort": port, "RemoteAccessAllowed": False}
    settings |= {"DicomServerEnabled": False, "StorageDirectory": str(tmp_path), "IndexDirectory": str(tmp_path)}
    (tmp_path / "orthanc.json").write_text(json.dumps(settings))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, data=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/dicom"})
        with opener.open(request) as answer:
            return json.load(answer) if "json" in answer.headers["Content-Type"] else answer.read()

    with subprocess.Popen(["Orthanc", tmp_path / "orthanc.json"]) as server:
        try:
            for _ in range(100):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            yield ask
        finally:
            server.terminate()


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_data)])
def test_results_join_their_study_and_come_back_as_its_label(orthanc, trained, tmp_path, real):
    scans = DATA / "sunnybrook" / "SCD0000301" if real else write(tmp_path / "ann", cine(beating()))
    main(["export", str(out := segment(scans, tmp_path / "out", trained))])
    for path in (*scans.iterdir(), *(out / "dicom").iterdir()):
        assert orthanc("/instances", path.read_bytes())["Status"] == "Success"
    main(["export", str(out)])
    assert {orthanc("/instances", path.read_bytes())["Status"] for path in (out / "dicom").iterdir()} == {
        "AlreadyStored"
    }
    [study] = orthanc("/studies")
    assert sorted(series["MainDicomTags"]["Modality"] for series in orthanc("/series?expand")) == [
        "MR",
        "SEG",
        "SEG",
        "SR",
    ]
    (tmp_path / "back.zip").write_bytes(orthanc(f"/studies/{study}/archive"))
    scan = LoadScand("RV,MYO,LV", complete_labels=True).read(survey(tmp_path / "back.zip").entries[0])
    stored = scan.grid.to_stack(voxels(out / f"{scans.name}_seg.nii.gz"))
    assert len(scan.frames) == 2
    np.testing.assert_array_equal(scan.label.values, stored[list(scan.frames)])
