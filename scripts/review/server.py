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

from ..core.faults import InputError
from ..core.files import file_state
from ..study.editing import Editor, NoChange
from ..study.log import LOGS, MAIN, Step, read_name
from ..study.store import Study
from ..study.subjects import Subjects
from .describing import describe_step, describe_subject, moved_scans
from .rendering import LINKED, render_page
from .report import editing, listed_faults, open_study, write_report
from .views import VIEWS, files_of, script, view_content

HOST = "127.0.0.1"
MOST_BYTES = 2**24


class StaleEdit(InputError):
    """The subject has changed since whoever edits it last saw it."""


def _apply(editor: Editor, edit: Mapping[str, Any]) -> Step | None:
    """Slices and places in the timeline count from 0. It returns the step that was undone or redone."""
    if edit["revision"] != editor.revision:
        raise StaleEdit("this subject was changed elsewhere")
    timeline = dict(enumerate(editor.view.timeline))
    match edit["kind"]:
        case "undo" | "redo" as verb:
            return getattr(editor, verb)()
        case "remove" | "restore" as verb:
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


def _described(study: Study, subjects: Subjects, name: str) -> dict[str, Any]:
    """A subject as it is now, and its rank in the list."""
    if name not in subjects.by_name:
        causes = [str(fault) for fault in listed_faults(study, subjects) if fault.subject == name]
        raise InputError("; ".join(causes) or "it is no longer among the results")
    subject = subjects.by_name[name]
    return describe_subject(subject, moved_scans(subject, study)) | {"rank": list(subjects.by_name).index(name)}


def _view(study: Study, subjects: Subjects, file: str) -> str | None:
    """A file of the page that is not on disk, as none with another read's masks is."""
    for subject in subjects.by_name.values():
        for result, files in zip(subject.results, files_of(subject), strict=True):
            for kind in (kind for kind in files if files[kind] == file):
                return script(file, content) if (content := view_content(study, subject, result, kind)) else None
    return None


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


def make_app(study: Study, token: str, reader: str | None = None, read: str = MAIN) -> Flask:
    app = Flask(__name__, static_folder=None)
    _guard(app, token)
    turn = threading.Lock()

    def current(subject: str | None = None) -> Subjects:
        """After a look at one subject's scans, or at all."""
        study.look_at_sources_again(subject)
        write_report(study)
        return study.subjects(read)

    @app.errorhandler(InputError)
    def refused(fault: InputError) -> tuple[dict[str, Any], int]:
        stale = isinstance(fault, StaleEdit)
        return {"note" if isinstance(fault, NoChange) else "error": str(fault), "stale": stale}, 409 if stale else 400

    @app.get("/")
    @app.get("/report.html")
    def page() -> str:
        with turn, study.locked():
            return render_page(study, subjects := current(), listed_faults(study, subjects), editable=True)

    @app.get("/subject")
    def subject() -> dict[str, Any]:
        with turn, study.locked():
            return _described(study, current(request.args["name"]), request.args["name"])

    @app.get("/revisions")
    def revisions() -> dict[str, Any]:
        """Each tab asks all the time. Whatever changes a result writes a log or the table, which spares the rest."""
        stamp = str([file_state(study.path / name) for name in ("measurements.csv", LOGS)])
        if stamp == request.args.get("since") and not study.unwritten:
            return {}
        with turn, study.locked():
            if study.unwritten:
                write_report(study)
            return {
                "stamp": stamp,
                "revisions": [[name, x.revision] for name, x in study.subjects(read).by_name.items()],
            }

    @app.get("/<path:name>")
    def file(name: str) -> Response:
        path, is_view = (study.path / name).resolve(), re.fullmatch(rf"{VIEWS}/\w+\.js", name)
        if not (is_view or (name in LINKED and read == MAIN)) or not path.is_relative_to(study.path.resolve()):
            abort(404)
        if path.is_file():
            return send_file(path, mimetype="text/plain" if path.suffix == ".md" else None)
        with turn:
            return Response(_view(study, study.subjects(read), name) or abort(404), mimetype="text/javascript")

    @app.post("/edit")
    def edit() -> dict[str, Any]:
        asked = request.get_json()
        if not isinstance(asked, dict) or not isinstance(asked.get("subject"), str):
            abort(400)
        with turn, study.locked():
            try:
                with editing(study, asked["subject"], reader, read) as editor:
                    step = _apply(editor, asked)
            except (KeyError, TypeError):
                abort(400)
            described = _described(study, study.subjects(read), asked["subject"])
            return {"subject": described, "step": step and describe_step(step, editor.view)}

    return app


def serve(folder: str | Path, port: object = 8765, reader: str | None = None, read: str = MAIN) -> None:
    if type(port) is not int or not 0 <= port < 2**16:
        raise InputError(f"port is {port!r}; use a number up to 65535, or 0 for any that is free")
    read, (study, _) = read_name(read), open_study(folder)
    study.refuse_if_read_only()
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}; choose another with --port") from error
    with listener:
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        token = secrets.token_hex(24)
        server = make_server(HOST, port, make_app(study, token, reader, read), threaded=True, fd=listener.fileno())
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        print(f"Review {study.path} at {address} (Ctrl-C ends it)", flush=True)
        server.serve_forever()
