"""The secret behind a folder's pseudonyms: they stay the same for its owner, and cannot be guessed by anyone else."""

import hmac
import logging
import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from filelock import FileLock

from ..core.faults import InputError
from ..study.folder import Folder

log = logging.getLogger("uavit")

KEY = ".key"
KEY_BYTES = 32


def _secret_in(path: Path) -> bytes:
    """It is made at its first use, for its owner alone. The caller holds a lock, so that it is made once."""
    if not path.exists():
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".part-")
        with open(handle, "w") as file:
            file.write(secrets.token_hex(KEY_BYTES) + "\n")
            file.flush()
            os.fsync(handle)
        os.replace(draft, path)
    with suppress(ValueError):
        if len(secret := bytes.fromhex(path.read_text())) == KEY_BYTES:
            return secret
    raise InputError(f"{path}: not a whole key; put its backup here, or delete it to get new pseudonyms")


@cache
def _users_secret(path: Path) -> bytes:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):
            return _secret_in(path)
    except OSError as error:
        log.warning("Warning: %s: %s, so new pseudonyms are random. Set XDG_CONFIG_HOME.", path, error.strerror)
        return secrets.token_bytes(KEY_BYTES)


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @classmethod
    def inside(cls, folder: Path) -> "Key":
        """`FOLDER/.key`. The caller holds the folder's lock."""
        return cls(_secret_in(folder / KEY))

    @classmethod
    def outside(cls, folder: Path) -> "Key":
        """For a folder that can keep no secret: made of its place and of the user's own key."""
        settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        users = cls(_users_secret(Path(settings, "uavit", "key")))
        return cls(bytes.fromhex(users.digest(os.path.realpath(folder))))

    def digest(self, *parts: object) -> str:
        """64 hexadecimal digits. `parts` are plain values, whose `ascii` is the same in every run."""
        return hmac.new(self.secret, ascii(parts).encode(), "sha256").hexdigest()

    def pseudonym(self, *parts: object) -> str:
        return f"subject_{self.digest('pseudonym', *parts)[:10]}"


def copy_key(folder: Folder, copy: Folder) -> None:
    """So that the subjects keep their pseudonyms. Only its owner can read a key."""
    if os.access(folder.given / KEY, os.R_OK) and not (copy.given / KEY).exists() and not copy.anonymous:
        shutil.copy(folder.given / KEY, copy.given / KEY)


def key_of(folder: Folder) -> Key:
    """The folder's own, unless it is read-only, or anonymous: people send those, hidden files and all."""
    with suppress(OSError):
        if (folder.given / KEY).exists():
            return Key.inside(folder.given)
        if not folder.read_only and not folder.anonymous:
            with folder.locked():
                return Key.inside(folder.given)
    return Key.outside(folder.given)
