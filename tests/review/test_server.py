"""The review server's guards, and what survives it."""

import json
import re
import signal
import subprocess
import sys
import urllib.request

from scripts.review.server import make_app
from scripts.study import Study

from ..helpers import ROOT, table
from .serving import TOKEN, review_client


def acceptance(client):
    return {
        "subject": "cine",
        "kind": "accept",
        "revision": client.get("/subject?name=cine").json["revision"],
    }


def test_nothing_is_answered_without_the_token(results):
    edit = acceptance(review_client(results))
    client = make_app(Study(results), TOKEN).test_client()
    view = next((results / "report").iterdir()).name
    paths = ["/?", "/report.html?", "/subject?name=cine&", f"/report/{view}?"]
    paths += [f"/{name}.csv?" for name in ("measurements", "segments", "volumes", "data_dictionary")]
    for path in paths:  # being let in once opens nothing later
        response = client.get(f"{path}token={TOKEN}")
        assert (response.status_code, "Set-Cookie" in response.headers) == (200, False)
    for wrong in ("", "token=", f"token={TOKEN[:-1]}", "token=é"):
        assert {client.get(path + wrong).status_code for path in (*paths, "/unknown?")} == {403}
        assert client.post(f"/edit?{wrong}", json=edit).status_code == 403
    assert table(results)["cine"]["accepted"] == ""


def test_the_server_refuses_other_sites_and_serves_nothing_outside(results, tmp_path):
    (secret := tmp_path / "secret.js").write_text("secret")
    (results / "report" / "link.js").symlink_to(secret)
    client = review_client(results)
    edit = acceptance(client)
    for headers in ({"Origin": "http://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert client.post("/edit", json=edit, headers=headers).status_code in (400, 403)
    assert client.post("/edit", data=json.dumps(edit)).status_code == 415  # as a form of another site could send it
    assert client.post("/edit", json=edit | {"kind": "paint"}).status_code == 400
    assert table(results)["cine"]["accepted"] == ""
    for path in ("/report/link.js", "/report/../../secret.js", "/report/..%2f..%2fsecret.js", "/unread.json"):
        assert client.get(path).status_code == 404
    assert client.post("/edit", json=edit, headers={"Origin": "http://localhost"}).json["subject"]["accepted"]


def test_an_edit_survives_a_killed_server(results):
    command = [sys.executable, "-m", "scripts", "review", str(results), "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = re.search(
                r"(http://127\.0\.0\.1:\d+/)\?(token=\w{32,})", server.stdout.readline()
            ).groups()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            edit = {"subject": "pair", "kind": "remove", "structure": "RV", "slice": 0, "moment": None}
            edit["revision"] = json.load(opener.open(f"{address}subject?name=pair&{token}"))["revision"]
            headers = {"Content-Type": "application/json"}
            opener.open(urllib.request.Request(f"{address}edit?{token}", json.dumps(edit).encode(), headers))
        finally:
            server.send_signal(signal.SIGKILL)
    assert "RV in slice 1" in table(results)["pair"]["edited"]
    client = review_client(results)
    undo = {"subject": "pair", "kind": "undo", "revision": client.get("/subject?name=pair").json["revision"]}
    assert client.post("/edit", json=undo).json["subject"]["edited"] == []
