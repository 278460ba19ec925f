"""The review server's guards, and what survives it."""

import json
import mimetypes
import os
import re
import signal
import subprocess
import sys
import urllib.request

from scripts.review.guard import Guard
from scripts.review.server import make_app
from scripts.study import Study

from ..helpers import ROOT, table
from .serving import GUARD, TOKEN, edit, review_client


def acceptance(client):
    return {
        "subject": "cine",
        "kind": "accept",
        "revision": client.get("/subject?name=cine").json["revision"],
    }


def test_nothing_is_answered_without_the_token(results):
    asked = acceptance(review_client(results))
    client = make_app(Study(results), GUARD).test_client()
    view = next((results / "report").iterdir()).name
    paths = ["/?", "/report.html?", "/subject?name=cine&", f"/report/{view}?"]
    paths += [f"/{name}.csv?" for name in ("measurements", "segments", "volumes", "data_dictionary")]
    for path in paths:  # being let in once opens nothing later
        response = client.get(f"{path}token={TOKEN}")
        assert (response.status_code, "Set-Cookie" in response.headers) == (200, False)
    for wrong in ("", "token=", f"token={TOKEN[:-1]}", "token=é"):
        assert {client.get(path + wrong).status_code for path in (*paths, "/unknown?")} == {403}
        assert client.post(f"/edit?{wrong}", json=asked).status_code == 403
    assert table(results)["cine"]["accepted"] == ""


def test_the_server_refuses_other_sites_and_serves_nothing_outside(results, tmp_path):
    (secret := tmp_path / "secret.js").write_text("secret")
    (results / "report" / "link.js").symlink_to(secret)
    client = review_client(results)
    asked = acceptance(client)
    for headers in ({"Origin": "http://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert client.post("/edit", json=asked, headers=headers).status_code in (400, 403)
    assert client.post("/edit", data=json.dumps(asked)).status_code == 415  # as a form of another site could send it
    assert client.post("/edit", json=asked | {"kind": "paint"}).status_code == 400
    assert table(results)["cine"]["accepted"] == ""
    for path in ("/report/link.js", "/report/../../secret.js", "/report/..%2f..%2fsecret.js", "/unread.json"):
        assert client.get(path).status_code == 404
    assert client.post("/edit", json=asked, headers={"Origin": "http://localhost"}).json["subject"]["accepted"]


def test_a_key_is_of_one_user_folder_read_reader_and_port_and_a_token_of_one_start(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "kim"))
    usual = {"folder": tmp_path / "out", "read": "main", "reader": "Kim", "port": 8765}
    first, again = Guard.of(**usual), Guard.of(**usual)
    assert (first.key == again.key, first.token == again.token) == (True, False)
    others = [Guard.of(**usual | own) for own in ({"folder": tmp_path}, {"read": "b"}, {"reader": None}, {"port": 1})]
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "lee"))
    assert len({guard.key for guard in (first, *others, Guard.of(**usual))}) == 6
    assert os.stat(tmp_path / "kim" / "uavit" / "review" / ".key").st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "kim" / "uavit" / "review" / ".key"))  # no folder can be there
    assert Guard.of(**usual).key != Guard.of(**usual).key


def test_what_anyone_may_learn_by_a_challenge_opens_nothing(results):
    client = make_app(Study(results), GUARD).test_client()
    response = client.get("/hello?challenge=x")
    assert (response.status_code, GUARD.key in response.text, TOKEN in response.text) == (403, False, False)
    assert {client.get(f"/?token={word}").status_code for word in (*response.json.values(), GUARD.key)} == {403}


def test_types_are_stated_whatever_the_system_believes(results, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_, **__: ("application/vnd.ms-excel", None))
    client = review_client(results)
    paths = [client.get("/subject?name=cine").json["scans"][0]["masks"], "measurements.csv", "methods.md"]
    assert [client.get(f"/{path}").mimetype for path in paths] == ["text/javascript", "text/csv", "text/plain"]


def test_an_edit_that_is_sent_again_is_made_once_and_hides_no_change_by_another(results):
    client = review_client(results)
    swap = acceptance(client) | {"kind": "swap_phases", "id": "once"}
    answers = [client.post("/edit", json=swap).json["subject"] for _ in range(2)]
    assert (answers[0], answers[0]["ed"]) == (answers[1], 6)
    assert edit(client, "cine", "exclude", reason="by another").status_code == 200
    assert [client.post("/edit", json=swap | {"id": own}).json["made"] for own in ("once", "new")] == [True, False]
    assert [step.kind for step in Study(results).log("cine").steps] == ["set_phases", "exclude"]


def test_an_edit_survives_a_killed_server(results):
    command = [sys.executable, "-m", "scripts", "review", str(results), "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = re.search(
                r"(http://127\.0\.0\.1:\d+/)\?(token=\w{32,})", server.stdout.readline()
            ).groups()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            asked = {"subject": "pair", "kind": "remove", "structure": "RV", "slice": 0, "moment": None}
            asked["revision"] = json.load(opener.open(f"{address}subject?name=pair&{token}"))["revision"]
            headers = {"Content-Type": "application/json"}
            opener.open(urllib.request.Request(f"{address}edit?{token}", json.dumps(asked).encode(), headers))
        finally:
            server.send_signal(signal.SIGKILL)
    assert "RV in slice 1" in table(results)["pair"]["edited"]
    client = review_client(results)
    undo = {"subject": "pair", "kind": "undo", "revision": client.get("/subject?name=pair").json["revision"]}
    assert client.post("/edit", json=undo).json["subject"]["edited"] == []
