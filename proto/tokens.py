"""The lexer of protobuf text, and the check of its size limits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..common.errors import DemitasseError
from ..common.limits import LAYERS, NESTING

# An unclosed string runs to the end of its line, so that no text is searched twice.
_TOKEN = re.compile(
    r"""
      (?P<word>    [A-Za-z0-9_.+-]+ )
    | (?P<mark>    [{}<>\[\]:,;] )
    | (?P<string>  "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' )
    | (?P<comment> \#.* )
    | (?P<stray>   ["'].* | \S )
    """,
    re.VERBOSE,
)
BACKSLASH_FIX = r"write paths with / or with \\"


class Token(NamedTuple):
    """A "string", "word", "mark" or "end", with its line and column, which count from 1."""

    kind: str
    text: str
    line: int
    column: int

    def __str__(self) -> str:
        if self.kind == "end":
            return "the end of the text"
        return self.text[:80] if self.kind == "string" else f'"{self.text[:80]}"'


def outline(text: str, file: str) -> tuple[Counter[str], bool]:
    """Check the limits, and return how often each word occurs outside all blocks and whether all blocks are closed.

    This makes no Token objects and fills no messages, so a file past a limit is refused long before it could be parsed.
    """
    names, depth = Counter[str](), 0
    for match in _TOKEN.finditer(text):
        if (token := match[0]) in "{<":
            if (depth := depth + 1) > NESTING.most:
                cause, line = f"blocks are nested more than {NESTING.most} deep", text.count("\n", 0, match.end()) + 1
                raise DemitasseError(cause, at=file, line=line, fix="look for a missing }")
        elif token in "}>":
            depth = max(depth - 1, 0)
        elif not depth and match.lastgroup == "word":
            names[token] += 1
            LAYERS.check(names["layer"] + names["layers"] + names["node"], "this net", at=file, or_more=True)
    return names, not depth


def tokenize(text: str, file: str) -> Iterator[Token]:
    """Yield the tokens, and then one of kind "end"."""
    number = 1
    for number, line in enumerate(text.rstrip().split("\n"), 1):
        for match in _TOKEN.finditer(line):
            token = Token(str(match.lastgroup), match[0], number, match.start() + 1)
            if token.kind == "stray":
                cause, fix = _explain_stray(token.text[0], line[match.start() :])
                raise DemitasseError(f"{cause} at column {token.column}", at=file, line=number, fix=fix)
            if token.kind != "comment":
                yield token
    yield Token("end", "", number, 1)


def _explain_stray(character: str, rest: str) -> tuple[str, str]:
    if character in "\"'":
        return "unclosed string", BACKSLASH_FIX if "\\" in rest else f"end it with {character} on the same line"
    if "QUOTATION MARK" in unicodedata.name(character, ""):
        return f"curly quote {character}", 'use straight quotes (")'
    if rest.startswith(("//", "/*")):
        return f'unexpected "{rest[:2]}"', "start comments with #"
    if character == "=":
        return 'unexpected "="', "write name: value"
    if unicodedata.category(character) == "Cs":
        return "a byte that is not UTF-8", 'save the file as UTF-8, with straight quotes (")'
    return f"unexpected {character!r}", "remove it, or put quotes around the text that it belongs to"
