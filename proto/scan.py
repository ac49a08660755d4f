"""A pass over protobuf text ahead of the library's parser.

The library gives no positions for what it parsed, stops at the first unknown field, overflows the stack on deep
nesting and reads "C:\\new" as holding a line break. This pass covers those gaps; the library converts the values.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from . import caffe_pb2 as pb
from .errors import DemitasseError, did_you_mean
from .tokens import BACKSLASH_FIX, Token, tokenize

MAX_DEPTH = 32  # The schema itself nests five deep.

Descriptor: TypeAlias = Any  # Each of protobuf's back ends has its own classes for these.
Route: TypeAlias = tuple[tuple[str, int], ...]  # From the root to a message: each field's name and index.

_CLOSERS = {"{": "}", "<": ">"}
# What protobuf's own writers produce: escaped quotes and backslashes, and UTF-8 bytes in octal.
_PLAIN_STRING = re.compile(r"""(?:[^\\]|\\[\\"']|\\[23][0-7][0-7])*+""")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


@dataclass
class Unknown:
    """A field or an enum value that the schema lacks."""

    name: str
    line: int
    owner: str
    candidates: list[str]
    top_level: bool = False

    def __str__(self) -> str:
        # Compared without the ending that so many fields share, which would make any two look alike.
        by_stem = {name.removesuffix("_param"): name for name in self.candidates}
        guess = by_stem.get(did_you_mean(self.name.removesuffix("_param"), by_stem) or "")
        return f'"{self.name}" in {self.owner}' + (f' (did you mean "{guess}"?)' if guess else "")


@dataclass
class _Block:
    """The text between a pair of braces. `schema` is None inside an unknown field."""

    schema: Descriptor | None
    route: Route
    origin: pb.Origin  # Of the nearest message that has one.
    prefix: str  # The dotted path from that message to here.
    counts: Counter[str] = field(default_factory=Counter)


class Scan:
    """Walks text along a schema, raising on bad syntax and collecting `origins` and `unknown`."""

    def __init__(self, text: str, schema: Descriptor, file: str) -> None:
        self.file = file
        self.origins: dict[Route, pb.Origin] = {(): pb.Origin(file=file)}
        self.unknown: list[Unknown] = []
        self._tokens = tokenize(text, file)
        self._token = next(self._tokens)
        root = _Block(schema, (), self.origins[()], "")
        while self._token.kind != "end":
            self._field(root)

    def _take(self) -> Token:
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def _skip(self, mark: str) -> bool:
        return self._token.text == mark and bool(self._take())

    def _error(self, token: Token, cause: str, fix: str | None = None) -> DemitasseError:
        return DemitasseError(cause, at=self.file, line=token.line, fix=fix)

    def _field(self, block: _Block) -> None:
        name = self._take()
        if name.kind != "word" or not name.text.isidentifier():
            fix = "remove it, or add the { that it closes" if name.text == "}" else None
            if name.text[0].isdigit():
                fix = "write a decimal with a point, as in 0.5, and a list in brackets, as in [3, 5]"
            raise self._error(name, f"expected a field name at column {name.column}, found {name}", fix)
        spec = self._look_up(block, name)
        if not self._skip(":") and self._token.text not in (*_CLOSERS, "["):
            raise self._error(name, f'expected ":" or "{{" after {name}, found {self._token}')
        if self._skip("["):
            while not self._skip("]"):
                self._value(block, name, spec)
                self._skip(",")
        else:
            self._value(block, name, spec)
        if not self._skip(","):
            self._skip(";")

    def _look_up(self, block: _Block, name: Token) -> Descriptor | None:
        if block.schema is None:
            return None
        fields = block.schema.fields_by_name
        if name.text in fields and name.text != "origin":
            return fields[name.text]
        owner = block.route[-1][0] if block.route else block.schema.name
        candidates = [known for known in fields if known != "origin"]
        self.unknown.append(Unknown(name.text, name.line, owner, candidates, top_level=not block.route))
        return None

    def _value(self, block: _Block, name: Token, spec: Descriptor | None) -> None:
        index = block.counts[name.text]
        block.counts[name.text] += 1
        path = block.prefix + name.text + (f"[{index}]" if index else "")
        if spec is not None:
            if index and not spec.is_repeated:
                first = block.origin.field_lines[block.prefix + name.text]
                raise self._error(name, f"{name} takes one value, and has one on line {first}", "keep one of them")
            if index < 64:  # Enough for bottoms and tops, without a note for each value of an inline blob.
                block.origin.field_lines[path] = name.line
        if self._token.text in _CLOSERS:
            if spec is not None and spec.message_type is None:
                raise self._error(name, f"{name} takes a value, not a block", f"write {name.text}: VALUE")
            schema = spec.message_type if spec is not None else None
            self._block(_Block(schema, (*block.route, (name.text, index)), block.origin, path + "."), name)
        else:
            self._scalar(name, spec)

    def _block(self, block: _Block, name: Token) -> None:
        if len(block.route) > MAX_DEPTH:
            raise self._error(name, f"blocks are nested more than {MAX_DEPTH} deep", "look for a missing }")
        if block.schema is not None and "origin" in block.schema.fields_by_name:
            block.origin = self.origins[block.route] = pb.Origin(file=self.file, line=name.line)
            block.prefix = ""
        closer = _CLOSERS[self._take().text]
        while not self._skip(closer):
            next_layer = self._token.text == name.text and name.text in ("layer", "layers")
            if self._token.kind == "end" or next_layer:
                raise self._error(name, f"this {name} block is never closed", f"add the missing {closer}")
            self._field(block)
        for spec in block.schema.fields if block.schema is not None else ():
            if spec.is_required and spec.name not in block.counts:
                raise self._error(name, f'{name} needs "{spec.name}"')

    def _scalar(self, name: Token, spec: Descriptor | None) -> None:
        value = self._take()
        if value.kind not in ("word", "string") or self._token.text in (":", "{"):
            raise self._error(name, f"expected a value for {name}, found {value}")
        pieces = [value]
        while value.kind == self._token.kind == "string":
            pieces.append(self._take())
        if spec is None:
            return
        if spec.message_type is not None:
            raise self._error(name, f"{name} takes a block, not {value}", f"write {name.text} {{ ... }}")
        if spec.type in (spec.TYPE_STRING, spec.TYPE_BYTES):
            for piece in pieces:
                self._check_string(name, piece)
        elif value.kind == "string":
            raise self._error(value, f"{name} takes no quotes", f"write {name.text}: {value.text[1:-1]}")
        elif spec.enum_type and value.text.isidentifier() and value.text not in spec.enum_type.values_by_name:
            choices = list(spec.enum_type.values_by_name)
            owner = f"{name.text}, which takes {', '.join(choices)}" if len(choices) < 8 else name.text
            self.unknown.append(Unknown(value.text, value.line, owner, choices))

    def _check_string(self, name: Token, value: Token) -> None:
        if value.kind != "string":
            raise self._error(value, f"{name} takes text in quotes", f'write {name.text}: "{value.text}"')
        if stray := _NOT_UTF8.search(value.text):
            column = value.column + stray.start()
            raise self._error(value, f"a byte that is not UTF-8 at column {column}", "save the file as UTF-8")
        plain = _PLAIN_STRING.match(value.text)
        # A Python layer's param_str is free text, where \n means what it says. Elsewhere it is part of a path.
        if plain and plain.end() < len(value.text) and name.text != "param_str":
            cause = f"the backslash at column {value.column + plain.end()} of {value} starts an escape sequence"
            raise self._error(value, cause, BACKSLASH_FIX)
