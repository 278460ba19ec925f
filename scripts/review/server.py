"""`uavit review`: the report's page, with its edits saved. It serves one read, to this computer alone."""

import logging
import re
import socket
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.serving import make_server

from ..core.faults import InputError, WriteFailed
from ..core.files import file_state
from ..study.editing import Editor, NoChange
from ..study.log import LOGS, MAIN, Step, plain_text, read_name
from ..study.store import Study
from ..study.subjects import Subjects, revision_of
from .describing import describe_changes, describe_step, describe_subject, moved_scans
from .guard import HOST, Guard
from .rendering import LINKED, render_page
from .report import editing, listed_faults, open_study, write_report
from .views import VIEWS, files_of, script, view_content

# A system's own list may have anything for these, and on Windows `.js` is often plain text.
TYPES = {".js": "text/javascript", ".csv": "text/csv", ".md": "text/plain"}


class StaleEdit(InputError):
    """The subject has changed since whoever edits it last saw it."""

    def __init__(self, made: bool) -> None:
        super().__init__("this subject was changed elsewhere")
        self.made = made  # the edit itself is in the log, from an earlier sending


def _is_made(editor: Editor, edit: Mapping[str, Any]) -> bool:
    """An edit whose answer was lost is sent again. Apart from it, the subject must be as its sender saw it."""
    log, made = editor.opened.log, bool(edit.get("id")) and editor.has_step(edit["id"])
    if made:
        log = replace(log, steps=tuple(step for step in log.steps if step.id != edit["id"]))
    if edit["revision"] != revision_of(list(editor.opened.results.values()), log, editor.read):
        raise StaleEdit(made)
    return made


def _apply(editor: Editor, edit: Mapping[str, Any]) -> Step | None:
    """Slices and places in the timeline count from 0. It returns the step that was undone or redone."""
    editor.step_id = edit.get("id")
    timeline = dict(enumerate(editor.view.timeline))
    match edit["kind"]:
        case "undo" | "redo" as verb:
            return getattr(editor, verb)()
        case "remove" | "restore" as verb:
            moment = None if edit["moment"] is None else timeline[edit["moment"]]
            getattr(editor, verb)(edit["structure"], [edit["slice"]], moment)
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
    """A subject as it is now, its rank in the list, and what it means for its patient's other visits."""
    if name not in subjects.by_name:
        causes = [str(fault) for fault in listed_faults(study, subjects) if fault.subject == name]
        raise InputError("; ".join(causes) or "it is no longer among the results")
    subject = subjects.by_name[name]
    visits = (own for own in subjects.by_name.values() if own.row["patient"] == subject.row["patient"])
    return describe_subject(subject, moved_scans(subject, study)) | {
        "rank": list(subjects.by_name).index(name),
        "visits": [[own.name, describe_changes(own)] for own in visits if own is not subject],
    }


def _on_disk(study: Study, name: str) -> Response | None:
    path = (study.path / name).resolve()
    is_there = path.is_relative_to(study.path.resolve()) and path.is_file()
    return send_file(path, mimetype=TYPES[Path(name).suffix]) if is_there else None


def _view(study: Study, subjects: Subjects, name: str) -> Response | None:
    """A file of one of these subjects. Only those of the main read are kept on disk."""
    for subject in subjects.by_name.values():
        for result, files in zip(subject.results, files_of(subject), strict=True):
            for kind in (kind for kind in files if files[kind] == name):
                if stored := _on_disk(study, name):
                    return stored
                content = view_content(study, subject, result, kind)
                return Response(script(name, content), mimetype=TYPES[".js"]) if content else None
    return None


def _refused(fault: InputError) -> tuple[dict[str, Any], int]:
    if isinstance(fault, StaleEdit):
        return {"error": str(fault), "stale": True, "made": fault.made}, 409
    return {"note" if isinstance(fault, NoChange) else "error": str(fault)}, 400


def _failed(fault: WriteFailed | OSError) -> tuple[dict[str, Any], int]:
    """The page keeps the edit, and tries again."""
    return {"failed": str(fault)}, 503


def make_app(study: Study, guard: Guard, reader: str | None = None, read: str = MAIN) -> Flask:
    app = Flask(__name__, static_folder=None)
    guard.attach(app)
    app.register_error_handler(InputError, _refused)
    app.register_error_handler(WriteFailed, _failed)
    app.register_error_handler(OSError, _failed)
    turn = threading.Lock()

    @app.get("/")
    @app.get("/report.html")
    def page() -> str:
        with turn, study.locked():
            study.look_at_sources_again()
            write_report(study)
            return render_page(study, subjects := study.subjects(read), listed_faults(study, subjects), guard)

    @app.get("/subject")
    def subject() -> dict[str, Any]:
        """The tables are written only if the subject is no longer at the `revision` that the page has."""
        with turn, study.locked():
            study.look_at_sources_again(name := request.args["name"])
            subjects = study.subjects(read)
            if name not in subjects.by_name or subjects.by_name[name].revision != request.args.get("revision"):
                write_report(study)
            return _described(study, subjects, name)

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
        is_view = re.fullmatch(rf"{VIEWS}/\w+\.js", name)
        found = _on_disk(study, name) if read == MAIN and (is_view or name in LINKED) else None
        if is_view and not found:
            with turn:
                found = _view(study, study.subjects(read), name)
        return found or abort(404)

    @app.post("/edit")
    def edit() -> dict[str, Any]:
        asked = request.get_json()
        if not isinstance(asked, dict) or not all(isinstance(asked.get(key, ""), str) for key in ("subject", "id")):
            abort(400)
        with turn, study.locked():
            try:
                with editing(study, asked["subject"], reader, read) as editor:
                    step = None if _is_made(editor, asked) else _apply(editor, asked)
            except (KeyError, TypeError):
                abort(400)
            described = _described(study, study.subjects(read), asked["subject"])
            return {"subject": described, "step": step and describe_step(step, editor.view)}

    return app


def serve(folder: str | Path, port: object = 8765, reader: str | None = None, read: str = MAIN) -> None:
    if type(port) is not int or not 0 <= port < 2**16:
        raise InputError(f"port is {port!r}; use a number up to 65535, or 0 for any that is free")
    read, reader = read_name(read), None if reader is None else plain_text(reader, "the reader's name")
    study, _ = open_study(folder)
    study.refuse_if_read_only()
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}; choose another with --port") from error
    with listener:
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        guard = Guard.of(study.path, read, reader, listener.getsockname()[1])
        server = make_server(HOST, port, make_app(study, guard, reader, read), threaded=True, fd=listener.fileno())
        which = "" if read == MAIN else f", read {read},"
        address = f"http://{HOST}:{guard.port}/?token={guard.token}"
        print(f"Review {study.path}{which} at {address} (Ctrl-C ends it)", flush=True)
        server.serve_forever()
