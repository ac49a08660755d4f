"""Splitting protobuf text into tokens that know their place."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..common.errors import DemitasseError
from ..common.limits import LAYERS, NESTING

_TOKEN = re.compile(
    r"""
      (?P<comment> \#.* )
    | (?P<string>  "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' )
    | (?P<word>    [A-Za-z0-9_.+-]+ )
    | (?P<mark>    [{}<>\[\]:,;] )
    | (?P<stray>   \S )
    """,
    re.VERBOSE,
)
# An unclosed string runs to the end of its line, so that no text is searched twice.
_BRACE = re.compile(r"""\#.*|"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|[{}<>]""")
_NAME = re.compile(r"\b[a-z_]\w*")
BACKSLASH_FIX = r"write paths with / or with \\"


class Token(NamedTuple):
    """`kind` is "string", "word", "mark" or "end". Lines and columns count from 1."""

    kind: str
    text: str
    line: int
    column: int

    def __str__(self) -> str:
        if self.kind == "end":
            return "the end of the text"
        return self.text[:80] if self.kind == "string" else f'"{self.text[:80]}"'


def outline(text: str, file: str) -> Counter[str]:
    """Count the names outside all blocks, which tell the kind of file, and check the limits.

    This is some ten times as fast as parsing, so a file past a limit is refused at once.
    """
    names: Counter[str] = Counter()
    depth = position = 0
    for match in _BRACE.finditer(text):
        if not depth:
            names.update(_NAME.findall(text, position, match.start()))
            if (count := names["layer"] + names["layers"] + names["node"]) > LAYERS.most:
                raise LAYERS.error(count, "this net", at=file, or_more=True)
        position = match.end()
        if match[0] in "{<":
            depth += 1
            if depth > NESTING.most:
                cause, line = f"blocks are nested more than {NESTING.most} deep", text.count("\n", 0, position) + 1
                raise DemitasseError(cause, at=file, line=line, fix="look for a missing }")
        elif match[0] in "}>":
            depth = max(depth - 1, 0)
    return names + Counter([] if depth else _NAME.findall(text, position))


def is_closed(text: str) -> bool:
    """Whether there are as many closing braces as opening ones."""
    marks = Counter(match[0] for match in _BRACE.finditer(text) if len(match[0]) == 1)
    return marks["{"] + marks["<"] <= marks["}"] + marks[">"]


def tokenize(text: str, file: str) -> Iterator[Token]:
    """Yield the tokens, and then one of kind "end"."""
    number = 1
    for number, line in enumerate(text.rstrip().split("\n"), 1):
        for match in _TOKEN.finditer(line):
            token = Token(str(match.lastgroup), match[0], number, match.start() + 1)
            if token.kind == "stray":
                cause, fix = _explain_stray(token.text, line[match.start() :])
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
