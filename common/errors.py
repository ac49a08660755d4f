"""Errors and warnings about users' input, which say where, why and what to do."""

import contextlib
import difflib
import functools
import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeAlias, runtime_checkable


@runtime_checkable
class Located(Protocol):
    """A net, a layer or a solver, whose `origin` holds the file and the lines that it was read from."""

    @property
    def origin(self) -> Any: ...


Place: TypeAlias = Located | str | os.PathLike[str] | None


class DemitasseError(Exception):
    """Input that we cannot use. Any other exception is a bug of ours.

    `at` is the message or the file at fault. `field` narrows a message down to the line of one of its fields:
    "convolution_param.stride", or "bottom[1]" for the second bottom.
    """

    def __init__(
        self,
        cause: str,
        *,
        at: Place = None,
        field: str | None = None,
        line: int | None = None,
        found: str | None = None,
        expected: str | None = None,
        fix: str | None = None,
    ) -> None:
        self.cause, self.found, self.expected, self.fix = cause, found, expected, fix
        details = {"found:": found, "expected:": expected, "fix:": fix}
        lines = [f"  {label:<9} {text}" for label, text in details.items() if text]
        message = "\n".join([locate(cause, at=at, field=field, line=line), *lines])
        super().__init__("\n".join(map(printable, message.split("\n"))))


@contextlib.contextmanager
def os_errors(cause: str, *, at: Place, fix: str | None = None) -> Iterator[None]:
    """Turn an OSError into our error: the cause, followed by the system's reason."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise DemitasseError(f"{cause}: {reason}", at=at, fix=fix) from None


def locate(text: str, *, at: Place, field: str | None = None, line: int | None = None) -> str:
    """Put `file:line: layer "name" (Type): ` before the text, or as much of that as is known."""
    layer = ""
    if isinstance(at, Located):
        file, line = at.origin.file, line or _line_of(at.origin, field or "")
        name, kind = (getattr(at, word, "") for word in ("name", "type"))
        if hasattr(at, "bottom") and (name or kind):
            layer = f'layer "{name}"' + (f" ({kind})" if kind else "")
    else:
        file = os.fsdecode(at or "")
    if line:
        file = f"{file}:{line}" if file else f"line {line}"
    return ": ".join(part for part in (printable(file), printable(layer), text) if part)


def printable(text: str) -> str:
    """Escape what a terminal would obey or hide: control codes, line breaks, marks that reverse the text."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _line_of(origin: Any, field: str) -> int:
    """Return the line of a field or, if it was left out, that of the nearest block around it."""
    field = field.replace("[0]", "")
    while field and field not in origin.field_lines:
        field = field[: max(field.rfind("."), field.rfind("["), 0)]
    return int(origin.field_lines.get(field, origin.line))


def did_you_mean(word: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that `word` is probably a misspelling of, whatever its letter case."""
    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def suggestion(word: str, candidates: Iterable[str]) -> str | None:
    """Return "did you mean ...?" for the `fix` of an error, or None if no candidate is close."""
    guess = did_you_mean(word, candidates)
    return guess and f'did you mean "{guess}"?'


@functools.cache
def notice(text: str) -> None:
    """Warn in one line, once for each distinct text. `notice.cache_clear()` forgets what was said."""
    logging.getLogger("demitasse").warning("%s", printable(text))
