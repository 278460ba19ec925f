"""`uavit review`: the report's page, with its edits saved. It serves this computer alone.

Every request carries the token of the printed address. No cookie holds it, as a browser would send that to every port
of the host, and so to the other users' servers.
"""

import logging
import re
import secrets
import socket
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.serving import make_server

from ..commands.correct import editing
from ..core.faults import InputError
from ..study.editing import Editor, NoChange, StaleEdit
from ..study.folder import ResultFolder
from ..study.lists import listed_faults, open_results
from ..study.refreshing import refresh
from ..study.review import Step
from ..study.sources import file_state
from .describing import describe_step, describe_subject, moved_scans
from .rendering import LINKED, render_page
from .report import write_report
from .views import VIEWS

HOST = "127.0.0.1"
MOST_BYTES = 2**24


def _apply(editor: Editor, edit: Mapping[str, Any]) -> Step | None:
    """Slices and places in the timeline count from 0. It returns the step that was undone or redone."""
    if edit["revision"] != editor.revision:
        raise StaleEdit("this subject was changed elsewhere")
    timeline = dict(enumerate(editor.view.timeline))
    match edit["kind"]:
        case "undo" | "redo" as verb:
            return getattr(editor, verb)()
        case "remove" | "restore" | "count_whole" as verb:
            moment = None if edit["moment"] is None else timeline[edit["moment"]]
            getattr(editor, verb)([edit["structure"]], [edit["slice"]], moment)
        case "paint":
            editor.paint(edit["structure"], edit["slice"], timeline[edit["moment"]], edit["pixels"])
        case "trace":
            editor.trace(edit["structure"], edit["slice"], timeline[edit["moment"]], edit["points"])
        case "valve":
            editor.set_valve(edit["structure"], timeline[edit["moment"]], edit["points"])
        case "ED" | "ES" as phase:
            editor.set_phases(**{phase: timeline[edit["moment"]]})
        case "exclude":
            editor.exclude(edit["reason"])
        case "accept" | "include" | "swap_phases" as verb:
            getattr(editor, verb)()
        case kind:
            raise InputError(f"{kind!r} is no edit")
    return None


def _described(folder: ResultFolder, name: str) -> dict[str, Any]:
    """A subject as it is now, and its rank in the list."""
    subjects = folder.subjects().by_name
    if name not in subjects:
        causes = [str(fault) for fault in listed_faults(folder) if fault.subject == name]
        raise InputError("; ".join(causes) or "it is no longer among the results")
    subject = subjects[name]
    return describe_subject(subject, moved_scans(subject, folder)) | {"rank": list(subjects).index(name)}


def _guard(app: Flask, token: str) -> None:
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MOST_BYTES)

    @app.before_request
    def require_token() -> None:
        given = request.args.get("token") or request.headers.get("Authorization", "").removeprefix("token ")
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that uavit review printed. Its token is new at every start.")

    @app.before_request
    def refuse_other_sites() -> None:
        foreign = request.headers.get("Origin", own := f"http://{request.host}") != own
        if foreign or (
            request.endpoint != "page" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        ):
            abort(403)

    @app.after_request
    def keep_to_this_page(response: Response) -> Response:
        response.headers.update({"X-Frame-Options": "DENY", "Cross-Origin-Resource-Policy": "same-origin"})
        response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
        response.headers["Referrer-Policy"] = "same-origin"
        return response


def make_app(folder: ResultFolder, token: str, reader: str | None = None) -> Flask:
    app = Flask(__name__, static_folder=None)
    _guard(app, token)
    turn = threading.Lock()

    def follow_sources(subject: str | None = None) -> None:
        if refresh(folder, subject):
            write_report(folder)

    @app.errorhandler(InputError)
    def refused(fault: InputError) -> tuple[dict[str, Any], int]:
        stale = isinstance(fault, StaleEdit)
        return {"note" if isinstance(fault, NoChange) else "error": str(fault), "stale": stale}, 409 if stale else 400

    @app.get("/")
    @app.get("/report.html")
    def page() -> str:
        with turn, folder.locked():
            follow_sources()
            return render_page(folder, folder.subjects(), listed_faults(folder), editable=True)

    @app.get("/subject")
    def subject() -> dict[str, Any]:
        with turn, folder.locked():
            follow_sources(request.args["name"])
            return _described(folder, request.args["name"])

    @app.get("/revisions")
    def revisions() -> dict[str, Any]:
        """Each tab asks all the time. Whatever changes a result writes the table, so its stamp spares the rest."""
        stamp = str(file_state(folder.path / "measurements.csv"))
        if stamp == request.args.get("since"):
            return {}
        with turn, folder.locked():
            return {"stamp": stamp, "revisions": [[name, x.revision] for name, x in folder.subjects().by_name.items()]}

    @app.get("/<path:name>")
    def file(name: str) -> Response:
        path = (folder.path / name).resolve()
        offered = name in LINKED or re.fullmatch(rf"{VIEWS}/\w+\.js", name)
        if not offered or not path.is_relative_to(folder.path.resolve()) or not path.is_file():
            abort(404)
        return send_file(path, mimetype="text/plain" if path.suffix == ".md" else None)

    @app.post("/edit")
    def edit() -> dict[str, Any]:
        asked = request.get_json()
        if not isinstance(asked, dict) or not isinstance(asked.get("subject"), str):
            abort(400)
        with turn, folder.one_look():
            try:
                with editing(folder, asked["subject"], reader) as editor:
                    step = _apply(editor, asked)
            except (KeyError, TypeError):
                abort(400)
            return {"subject": _described(folder, asked["subject"]), "step": step and describe_step(step, editor.view)}

    return app


def serve(folder: str | Path, port: object = 8765, reader: str | None = None) -> None:
    if type(port) is not int or not 0 <= port < 2**16:
        raise InputError(f"port is {port!r}; use a number up to 65535, or 0 for any that is free")
    results = open_results(folder)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}; choose another with --port") from error
    with listener:
        write_report(results)
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        token = secrets.token_hex(24)
        server = make_server(HOST, port, make_app(results, token, reader), threaded=True, fd=listener.fileno())
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        print(f"Review {results.path} at {address} (Ctrl-C ends it)", flush=True)
        server.serve_forever()
