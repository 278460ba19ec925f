"""`uavit review`: the report's page, with its edits saved. It serves this computer alone.

Every request carries the token of the printed address. No cookie holds it, as a browser would send that to every port
of the host, and so to the other users' servers.
"""

import logging
import secrets
import socket
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.serving import make_server

from ..faults import InputError
from ..results.editing import Editor, StaleEdit
from ..results.folder import ResultFolder
from ..results.lists import listed_faults, open_results
from ..results.refreshing import refresh
from .correcting import editing
from .rendering import describe_subject, render_page
from .report import write_report
from .views import VIEWS

HOST = "127.0.0.1"
MOST_BYTES = 2**24


def _apply(editor: Editor, edit: Mapping[str, Any]) -> None:
    """Slices and places in the timeline count from 0."""
    if edit["revision"] != editor.revision:
        raise StaleEdit("this subject was changed elsewhere, and is now shown as it is. Your last edit was not made")
    timeline = dict(enumerate(editor.view.timeline))
    match edit["kind"]:
        case "remove" | "restore" as verb:
            moment = None if edit["moment"] is None else timeline[edit["moment"]]
            getattr(editor, verb)([edit["structure"]], [edit["slice"]], moment)
        case "paint":
            editor.paint(edit["structure"], edit["slice"], timeline[edit["moment"]], edit["pixels"])
        case "ED" | "ES" as phase:
            editor.set_phases(**{phase: timeline[edit["moment"]]})
        case "accept" | "undo" as verb:
            getattr(editor, verb)()
        case kind:
            raise InputError(f"{kind!r} is no edit")


def make_app(folder: ResultFolder, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MOST_BYTES)
    turn = threading.Lock()

    def follow_sources(subject: str | None = None) -> None:
        if refresh(folder, subject):
            write_report(folder)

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
            found = folder.subjects().by_name.get(request.args["name"]) or abort(404)
            return describe_subject(found, folder)

    @app.get("/measurements.csv", defaults={"view": None})
    @app.get(f"/{VIEWS}/<view>")
    def file(view: str | None) -> Response:
        path = (folder.path / VIEWS / view if view else folder.path / "measurements.csv").resolve()
        if not path.is_relative_to(folder.path.resolve()) or not path.is_file():
            abort(404)
        return send_file(path)

    @app.post("/edit")
    def edit() -> tuple[dict[str, Any], int]:
        asked = request.get_json()
        if not isinstance(asked, dict) or not isinstance(asked.get("subject"), str):
            abort(400)
        with turn, folder.locked():
            error, status = None, 200
            try:
                with editing(folder, asked["subject"]) as editor:
                    _apply(editor, asked)
            except InputError as fault:
                error, status = str(fault), 409 if isinstance(fault, StaleEdit) else 400
            except (KeyError, TypeError):
                abort(400)
            found = folder.subjects().by_name.get(asked["subject"])
            return {"error": error, "subject": found and describe_subject(found, folder)}, status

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
        server = make_server(HOST, port, make_app(results, token), threaded=True, fd=listener.fileno())
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        print(f"Review {results.path} at {address} (Ctrl-C ends it)", flush=True)
        server.serve_forever()
