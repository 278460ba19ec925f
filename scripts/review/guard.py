"""Who may ask the review server: only a page that was opened at the address that it printed.

Every request carries a token, which is new at each start. No cookie holds it, as a browser would send that to every
port of the host, and so to the other users' servers.

A tab must still save its edits after a restart. So the page is given a key, which is the same whenever this user serves
this folder, read and reader on this port. The key is never sent back, since anyone may listen on the port while the
server is stopped. The server proves that it has the key, and the page then works out the new token from it.
"""

import hmac
import logging
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from flask import Flask, Response, abort, request

from ..core.faults import InputError
from ..export.keys import KEY_BYTES, Key

log = logging.getLogger("uavit")

HOST = "127.0.0.1"
MOST_BYTES = 2**24


def _users_key() -> Key:
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "uavit", "review")
    try:
        settings.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(settings / ".lock"):
            return Key.inside(settings)
    except (OSError, InputError):
        log.warning("Warning: %s holds no key and takes none, so a tab cannot save across a restart.", settings)
        return Key(secrets.token_bytes(KEY_BYTES))


@dataclass(frozen=True)
class Guard:
    key: str = field(repr=False)
    port: int
    start: str = field(default_factory=lambda: secrets.token_hex(16))  # no secret, but it cannot be foreseen

    @classmethod
    def of(cls, folder: Path, read: str, reader: str | None, port: int) -> "Guard":
        return cls(_users_key().digest(os.path.realpath(folder), read, reader, port), port)

    def _signed(self, text: str) -> str:
        return hmac.new(self.key.encode(), text.encode(), "sha256").hexdigest()

    @property
    def token(self) -> str:
        return self._signed(f"token {self.start}")

    def _refuse_other_sites(self) -> None:
        is_foreign = request.headers.get("Origin", own := f"http://{request.host}") != own
        is_embedded = request.endpoint != "page" and request.headers.get("Sec-Fetch-Site") in (
            "cross-site",
            "same-site",
        )
        if is_foreign or is_embedded:
            abort(403)

    def _require_token(self) -> tuple[dict[str, str], int] | None:
        given = request.args.get("token") or request.headers.get("Authorization", "").removeprefix("token ")
        if secrets.compare_digest(given.encode(), self.token.encode()):
            return None
        if challenge := request.args.get("challenge"):
            return {"start": self.start, "proof": self._signed(f"proof {self.start} {challenge}")}, 403
        abort(403, "Open the whole address that uavit review printed. Its token is new at every start.")

    def attach(self, app: Flask) -> None:
        app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MOST_BYTES)
        app.before_request(self._refuse_other_sites)
        app.before_request(self._require_token)
        app.after_request(_keep_to_this_page)


def _keep_to_this_page(response: Response) -> Response:
    response.headers.update({"X-Frame-Options": "DENY", "Cross-Origin-Resource-Policy": "same-origin"})
    response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
    response.headers["Referrer-Policy"] = "same-origin"
    return response
