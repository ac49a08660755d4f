"""Protobuf text into messages that know their lines.

The library's parser gives no positions for what it read, stops at the first unknown field, overflows the stack on
deep nesting and reads "C:\\new" as holding a line break. So the structure is read here; the library converts values.
"""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from google.protobuf import text_encoding, text_format
from google.protobuf.message import Message

from . import caffe_pb2 as pb
from .errors import DemitasseError, did_you_mean
from .files import path_text
from .origins import M
from .tokens import BACKSLASH_FIX, Token, outline, tokenize

Descriptor: TypeAlias = Any  # Each of protobuf's back ends has its own classes for these.

_CLOSERS = {"{": "}", "<": ">"}
# What protobuf's own writers produce: escaped quotes and backslashes, and UTF-8 bytes in octal.
_PLAIN_STRING = re.compile(r"""(?:[^\\]|\\[\\"']|\\[23][0-7][0-7])*+""")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_MAX_LISTED = 100


def parse(text: str, message: M, file: str) -> M:
    """Fill an empty message from text in its own schema. `file` is the name for errors and origins."""
    outline(text, file)
    Parser(text, file).fill(message)
    return message


@dataclass(frozen=True)
class _Unknown:
    """A field or an enum value that the schema lacks."""

    name: str
    owner: str
    candidates: list[str] = field(compare=False)

    def __str__(self) -> str:
        # Compared without the ending that so many fields share, which would make any two look alike.
        by_stem = {name.removesuffix("_param"): name for name in self.candidates}
        guess = by_stem.get(did_you_mean(self.name[:80].removesuffix("_param"), by_stem) or "")
        return f'"{self.name[:80]}" in {self.owner}' + (f' (did you mean "{guess}"?)' if guess else "")


@dataclass
class _Block:
    """The text between a pair of braces, and the messages that it fills: none inside an unknown field."""

    name: str
    messages: Sequence[Message]
    origin: pb.Origin  # Of the nearest message that has one.
    prefix: str  # The dotted path from that message to here.
    counts: Counter[str] = field(default_factory=Counter)


class Parser:
    """Reads one text, whose nesting `outline` has checked."""

    def __init__(self, text: str, file: str) -> None:
        self._file = path_text(file)
        self._unknown: dict[_Unknown, list[int]] = {}
        self._tokens = tokenize(text, file)
        self._token = next(self._tokens)

    @property
    def at_end(self) -> bool:
        """Whether nothing but comments is left."""
        return self._token.kind == "end"

    def fill(self, *messages: Message) -> None:
        """Give each value to the first of the messages that takes it. Later ones hold a fork's additions."""
        root = _Block(messages[0].DESCRIPTOR.name, messages, getattr(messages[0], "origin", pb.Origin()), "")
        root.origin.file = self._file
        while not self.at_end:
            self._field(root)
        if self._unknown:
            raise self._unknown_names()

    def _take(self) -> Token:
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def _skip(self, mark: str) -> bool:
        return self._token.text == mark and bool(self._take())

    def _error(self, token: Token, cause: str, fix: str | None = None) -> DemitasseError:
        return DemitasseError(cause, at=self._file, line=token.line, fix=fix)

    def _field(self, block: _Block) -> None:
        name = self._take()
        if name.kind != "word" or not name.text.isidentifier():
            fix = "remove it, or add the { that it closes" if name.text == "}" else None
            if name.text[0].isdigit():
                fix = "write a decimal with a point, as in 0.5, and a list in brackets, as in [3, 5]"
            raise self._error(name, f"expected a field name at column {name.column}, found {name}", fix)
        if not self._skip(":") and self._token.text not in (*_CLOSERS, "["):
            raise self._error(name, f'expected ":" or "{{" after {name}, found {self._token}')
        holders = self._holders(block, name)
        if self._skip("["):
            while not self._skip("]"):
                self._value(block, name, holders)
                self._skip(",")
        else:
            self._value(block, name, holders)
        if not self._skip(","):
            self._skip(";")

    def _holders(self, block: _Block, name: Token) -> list[Message]:
        holders = [each for each in block.messages if name.text in each.DESCRIPTOR.fields_by_name]
        if holders and name.text != "origin":
            return holders
        if block.messages:
            known = [spec.name for each in block.messages for spec in each.DESCRIPTOR.fields if spec.name != "origin"]
            self._unknown.setdefault(_Unknown(name.text, block.name, known), []).append(name.line)
        return []

    def _value(self, block: _Block, name: Token, holders: list[Message]) -> None:
        index = block.counts[name.text]
        block.counts[name.text] += 1
        path = block.prefix + name.text + (f"[{index}]" if index else "")
        spec = _spec(holders[0], name) if holders else None
        if spec is not None:
            if index and not spec.is_repeated:
                first = block.origin.field_lines[block.prefix + name.text]
                raise self._error(name, f"{name} takes one value, and has one on line {first}", "keep one of them")
            if index < 64:  # Enough for bottoms and tops, without a note for each value of an inline blob.
                block.origin.field_lines[path] = name.line
        if self._token.text not in _CLOSERS:
            self._scalar(name, holders)
        elif spec is not None and spec.message_type is None:
            raise self._error(name, f"{name} takes a value, not a block", f"write {name.text}: VALUE")
        else:
            self._block(_Block(name.text, [_open(each, name) for each in holders], block.origin, path + "."), name)

    def _block(self, block: _Block, name: Token) -> None:
        if block.messages and hasattr(block.messages[0], "origin"):
            block.origin, block.prefix = block.messages[0].origin, ""
            block.origin.file, block.origin.line = self._file, name.line
        closer = _CLOSERS[self._take().text]
        while not self._skip(closer):
            next_layer = self._token.text == name.text and name.text in ("layer", "layers", "node")
            if self.at_end or next_layer:
                raise self._error(name, f"this {name} block is never closed", f"add the missing {closer}")
            self._field(block)
        if block.messages and not block.messages[0].IsInitialized():
            fields = block.messages[0].DESCRIPTOR.fields
            missing = next(spec.name for spec in fields if spec.is_required and spec.name not in block.counts)
            raise self._error(name, f'{name} needs "{missing}"')

    def _scalar(self, name: Token, holders: list[Message]) -> None:
        value = self._take()
        if value.kind not in ("word", "string") or self._token.text in (":", "{"):
            raise self._error(name, f"expected a value for {name}, found {value}")
        pieces = [value]
        while value.kind == self._token.kind == "string":
            pieces.append(self._take())
        if holders and _spec(holders[0], name).enum_type and value.text.isidentifier():
            holders = self._enum_holders(name, value, holders)
        if not holders:
            return
        spec = _spec(holders[0], name)
        try:
            converted = self._convert(name, pieces, spec)
            if spec.is_repeated:
                getattr(holders[0], name.text).append(converted)
            else:
                setattr(holders[0], name.text, converted)
        except ValueError:
            cause = f"bad value at column {value.column}: {name} takes {_describe(spec)}, not {value}"
            raise self._error(value, cause) from None

    def _enum_holders(self, name: Token, value: Token, holders: list[Message]) -> list[Message]:
        if takers := [each for each in holders if value.text in _spec(each, name).enum_type.values_by_name]:
            return takers
        choices = list({choice: 0 for each in holders for choice in _spec(each, name).enum_type.values_by_name})
        owner = f"{name.text}, which takes {', '.join(choices)}" if len(choices) < 8 else name.text
        self._unknown.setdefault(_Unknown(value.text, owner, choices), []).append(value.line)
        return []

    def _convert(self, name: Token, pieces: list[Token], spec: Descriptor) -> object:
        value = pieces[0]
        if spec.message_type is not None:
            raise self._error(name, f"{name} takes a block, not {value}", f"write {name.text} {{ ... }}")
        if spec.cpp_type == spec.CPPTYPE_STRING:
            content = b"".join(self._string(name, piece) for piece in pieces)
            return content if spec.type == spec.TYPE_BYTES else content.decode()
        if value.kind == "string":
            raise self._error(value, f"{name} takes no quotes", f"write {name.text}: {value.text[1:-1][:80]}")
        if spec.enum_type is not None:
            return text_format.ParseEnum(spec, value.text)
        if spec.cpp_type == spec.CPPTYPE_BOOL:
            return text_format.ParseBool(value.text)
        if spec.cpp_type in (spec.CPPTYPE_FLOAT, spec.CPPTYPE_DOUBLE):
            return text_format.ParseFloat(value.text)
        return text_format.ParseInteger(value.text, is_signed=spec.cpp_type != spec.CPPTYPE_UINT64, is_long=True)

    def _string(self, name: Token, value: Token) -> bytes:
        if value.kind != "string":
            raise self._error(value, f"{name} takes text in quotes", f"write {name.text}: {value}")
        if stray := _NOT_UTF8.search(value.text):
            column = value.column + stray.start()
            raise self._error(value, f"a byte that is not UTF-8 at column {column}", "save the file as UTF-8")
        if "\0" in value.text:
            raise self._error(value, f"a zero byte in {value}", "the file may be damaged: restore it")
        if "\\" not in value.text:
            return value.text[1:-1].encode()
        plain = _PLAIN_STRING.match(value.text)
        # A Python layer's param_str is free text, where \n means what it says. Elsewhere it is part of a path.
        if plain and plain.end() < len(value.text) and name.text != "param_str":
            cause = f"the backslash at column {value.column + plain.end()} of {value} starts an escape sequence"
            raise self._error(value, cause, BACKSLASH_FIX)
        with warnings.catch_warnings(action="ignore"):  # Python warns of an unknown escape, and leaves it as it is.
            return text_encoding.CUnescape(value.text[1:-1])

    def _unknown_names(self) -> DemitasseError:
        groups = list(self._unknown.items())
        (first, first_lines), count = groups[0], sum(len(lines) for _, lines in groups)
        cause = f"unknown name {first}"
        if count > 1:
            cause = f"{count} unknown names"
            for unknown, lines in groups[:_MAX_LISTED]:
                cause += f"\n  line {lines[0]}: {unknown}" + (f", {len(lines)} times" if len(lines) > 1 else "")
            if len(groups) > _MAX_LISTED:
                cause += f"\n  and {len(groups) - _MAX_LISTED} others"
        fix = "correct the spelling; a field of a fork that is listed here is not supported"
        return DemitasseError(cause, at=self._file, line=first_lines[0], fix=fix)


def _spec(message: Message, name: Token) -> Descriptor:
    return message.DESCRIPTOR.fields_by_name[name.text]


def _open(message: Message, name: Token) -> Message:
    """The message that a new block of this name fills."""
    value = getattr(message, name.text)
    part: Message = value.add() if _spec(message, name).is_repeated else value
    part.SetInParent()
    return part


def _describe(spec: Descriptor) -> str:
    if spec.enum_type is not None:
        return "one of " + ", ".join(spec.enum_type.values_by_name)
    kinds = {
        spec.CPPTYPE_BOOL: "true or false",
        spec.CPPTYPE_STRING: "UTF-8 text",
        spec.CPPTYPE_INT32: f"a whole number, up to {2**31 - 1:,}",
        spec.CPPTYPE_UINT32: f"a whole number from 0 to {2**32 - 1:,}",
        spec.CPPTYPE_INT64: "a whole number",
        spec.CPPTYPE_UINT64: "a whole number from 0",
    }
    return kinds.get(spec.cpp_type, "a number")
