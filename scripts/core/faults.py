"""Faults in a user's input, and the one place that turns them into a plain last line."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any, NamedTuple


class InputError(ValueError):
    """Something that the user can mend: a file, a folder or a setting. Its message starts with `path`, if any."""

    def __init__(self, cause: str, path: object = "") -> None:
        self.cause, self.path = cause, str(path)
        super().__init__(f"{self.path}: {cause}" if self.path else cause)


# One program may load this package twice: as a bundle's `scripts`, and as the installed `uavit`.
for _twin in {"scripts.core.faults", "uavit.core.faults"} - {__name__}:
    InputError = getattr(sys.modules.get(_twin), "InputError", InputError)  # type: ignore[misc]


class NewerFormat(InputError):
    """A stored file that a later uavit wrote. It is never passed over, or written again."""


class WriteFailed(InputError):
    """A file could not be written, and is as it was. Trying again may help."""


class Fault(NamedTuple):
    """Why a file gave no result, while the others went on."""

    path: str  # empty if it is of no file
    cause: str
    subject: str | None = None

    @classmethod
    def of(cls, error: InputError, subject: str | None = None) -> "Fault":
        return cls(error.path, error.cause, subject)

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}" if self.path else self.cause


def input_fault(error: BaseException | None) -> InputError | None:
    """The `InputError` behind `error`, if any: MONAI wraps whatever a component or transform raises."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise an input fault as itself, and not as the error that MONAI wrapped it in."""
    try:
        yield
    except Exception as error:
        if fault := input_fault(error):
            raise fault from None
        raise


def raise_faults(faults: Sequence[Fault | str]) -> None:
    """Raise all of `faults` at once, one a line."""
    if len(faults) == 1:
        [fault] = faults
        raise InputError(fault.cause, fault.path) if isinstance(fault, Fault) else InputError(fault)
    if faults:
        raise InputError(f"{len(faults)} faults:\n" + "\n".join(map(str, faults)))


def _print_plainly(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if fault := input_fault(error):
        print(f"Error: {fault}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


class _Output(io.FileIO):
    """A reader such as `head` may close the pipe early. The work still goes on to its end."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def report_plainly() -> None:
    """From now on an uncaught `InputError` ends the program with its message and no traceback."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _print_plainly
    if isinstance(stdout := sys.stdout, io.TextIOWrapper):  # a file's name need not be in the terminal's encoding
        stdout.reconfigure(errors="backslashreplace")
        if stdout is sys.__stdout__ and stat.S_ISFIFO(os.fstat(stdout.fileno()).st_mode):
            pipe = io.BufferedWriter(_Output(stdout.fileno(), "w", closefd=False))
            sys.stdout = io.TextIOWrapper(pipe, stdout.encoding, stdout.errors, line_buffering=True)


def parse_bool(name: str, value: object) -> bool:
    """A yes-or-no setting. fire passes `false` as text, which Python would take for true."""
    answers = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
    if str(value).lower() not in answers:
        raise InputError(f"{name} is {value!r}; use True or False")
    return answers[str(value).lower()]
