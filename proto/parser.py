"""Parsing protobuf text into messages that know their lines.

`text_format.Parse` cannot do this job. It gives no positions for what it read, so a later error could not name a
layer's line. It also stops at the first unknown field, overflows the stack on deep nesting and reads "C:\\new" as
holding a line break. So the structure is read here, and the library converts the values.
"""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from google.protobuf import text_encoding, text_format
from google.protobuf.message import Message

from ..common.errors import DemitasseError
from ..common.files import path_text, split_lines
from . import caffe_pb2 as pb
from . import plugins, unknown
from .binary import beyond_float32
from .dialects.fork_types import TRANSLATIONS
from .origins import M
from .tokens import BACKSLASH_FIX, Token, outline, tokenize
from .unknown import Descriptor, Unknown, field_hint, misspelling, type_hint, unknown_names

_CLOSERS = {"{": "}", "<": ">"}
# What protobuf's own writers produce: escaped quotes and backslashes, and UTF-8 bytes in octal.
_PLAIN_STRING = re.compile(r"""(?:[^\\]|\\[\\"']|\\[23][0-7][0-7])*+""")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_ENGINES = {"DEFAULT", "CAFFE", "CUDNN", "MKL", "MKL2017", "MKLDNN", "BLAS", "LOOP", "XSMM", "LIBDNN", "NNPACK", "FFT"}
"""Those of Caffe and its forks. All give the same results, so any block may name any of them."""
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # The least number that rounds to infinity.


def parse(text: str, message: M, file: str) -> M:
    """Fill an empty message from text in its own schema. `file` is the name for errors and origins."""
    TextParser(text, file).fill(message)
    return message


@dataclass
class _OpenBlock:
    """The text between a pair of braces, and the messages that it fills: none inside an unknown field."""

    name: str
    messages: Sequence[Message]
    origin: pb.Origin  # Of the nearest message that has one.
    prefix: str  # The dotted path from that message to here.
    around: Sequence[Message] = ()  # Those of the enclosing block.
    counts: Counter[str] = field(default_factory=Counter)


class TextParser:
    """Reads one protobuf text into messages, noting the line of each field."""

    def __init__(self, text: str, file: str) -> None:
        text, self._file = "\n".join(split_lines(text.removeprefix("\ufeff"))), path_text(file)
        self.names, self._is_closed = outline(text, file)
        """The words outside all blocks, which tell the kind of file."""
        self._unknown: dict[Unknown, list[int]] = defaultdict(list)
        self._types: dict[str, list[int]] = defaultdict(list)
        """Of the layers or nodes, with their lines."""
        self._tokens = tokenize(text, file)
        self._token = next(self._tokens)

    @property
    def at_end(self) -> bool:
        """Whether nothing but comments is left."""
        return self._token.kind == "end"

    def fill(self, *messages: Message, types: Collection[str] | None = None) -> None:
        """Give each value to the first of the messages that takes it. Later ones hold a fork's additions.

        `types` are those of a dialect that has its own.
        """
        root = _OpenBlock(messages[0].DESCRIPTOR.name, messages, getattr(messages[0], "origin", pb.Origin()), "")
        root.origin.file = self._file
        if unknown.layer_types and isinstance(messages[0], pb.NetParameter | pb.SolverParameter):
            unknown.layer_types()  # It loads the plugins, which may declare fields.
        while not self.at_end:
            self._field(root)
        self._check_names(types)

    def _take(self) -> Token:
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def _skip(self, mark: str) -> bool:
        return self._token.text == mark and bool(self._take())

    def _error(self, token: Token, cause: str, fix: str | None = None) -> DemitasseError:
        return DemitasseError(cause, at=self._file, line=token.line, fix=fix)

    def _field(self, block: _OpenBlock) -> None:
        name = self._take()
        if name.kind != "word" or not name.text.isidentifier():
            fix = "remove it, or add the { that it closes" if name.text == "}" else None
            if name.text[0].isdigit():
                fix = "write a decimal with a point, as in 0.5, and a list in brackets, as in [3, 5]"
            raise self._error(name, f"expected a field name at column {name.column}, found {name}", fix)
        if not self._skip(":") and self._token.text not in (*_CLOSERS, "["):
            raise self._error(name, f'expected ":" or "{{" after {name}, found {self._token}')
        holders = [] if self._is_foreign_engine(block, name) else self._holders(block, name)
        if self._skip("["):
            while not self._skip("]"):
                self._value(block, name, holders, listed=True)
                self._skip(",")
        else:
            self._value(block, name, holders)
        if not self._skip(","):
            self._skip(";")

    def _is_foreign_engine(self, block: _OpenBlock, name: Token) -> bool:
        """Whether this names an engine in a way that the block's own schema lacks."""
        if name.text != "engine" or self._token.text.strip("\"'") not in _ENGINES or not block.messages:
            return False
        own = block.messages[0].DESCRIPTOR.fields_by_name.get("engine")
        return not (own and own.enum_type and self._token.text in own.enum_type.values_by_name)

    def _holders(self, block: _OpenBlock, name: Token) -> list[Message]:
        holders = [each for each in block.messages if name.text in each.DESCRIPTOR.fields_by_name]
        if holders and name.text != "origin":
            return holders
        if block.messages:
            here, around = ([each.DESCRIPTOR for each in messages] for messages in (block.messages, block.around))
            hint = partial(field_hint, name.text, here, around)
            self._unknown[Unknown(name.text, block.name, hint)].append(name.line)
        return []

    def _value(self, block: _OpenBlock, name: Token, holders: list[Message], *, listed: bool = False) -> None:
        index = block.counts[name.text]
        block.counts[name.text] += 1
        path = block.prefix + name.text + (f"[{index}]" if index else "")
        spec = _spec(holders[0], name) if holders else None
        if spec is not None:
            if index and not spec.is_repeated:
                holders = [each for each in holders if _spec(each, name).is_repeated]
                if not holders:
                    first = block.origin.field_lines.get(block.prefix + name.text, name.line)
                    other = "not two" if first == name.line else f"and has one on line {first}"
                    cause = f"{name} takes one value, {'not a list' if listed else other}"
                    raise self._error(name, cause, "keep one of them")
            if index < 64:  # Enough for bottoms and tops, without a note for each value of an inline blob.
                block.origin.field_lines[path] = name.line
        if self._token.text not in _CLOSERS:
            self._scalar(name, holders)
            is_layer = block.name in ("layer", "node") and block.around and not hasattr(block.around[0], "top")
            if name.text == "type" and holders and is_layer:
                self._types[getattr(holders[0], name.text)].append(name.line)
        elif spec is not None and spec.message_type is None:
            raise self._error(name, f"{name} takes a value, not a block", _newer(spec) or f"write {name.text}: VALUE")
        else:
            inner = [_open(each, name) for each in holders]
            layer = inner[0] if plugins.FIELDS and inner and isinstance(inner[0], pb.NodeParameter) else None
            if layer is not None:
                inner.insert(1, plugins.settings_of(layer))
            self._block(_OpenBlock(name.text, inner, block.origin, path + ".", block.messages), name)
            if layer is not None:
                plugins.add_settings(layer, inner[1])

    def _block(self, block: _OpenBlock, name: Token) -> None:
        if block.messages and hasattr(block.messages[0], "origin"):
            block.origin, block.prefix = block.messages[0].origin, ""
            block.origin.file, block.origin.line = self._file, name.line
        closer = _CLOSERS[self._take().text]
        while not self._skip(closer):
            next_layer = self._token.text == name.text and name.text in ("layer", "layers", "node")
            if self.at_end or (next_layer and not (name.text == "node" and self._is_closed)):  # GxM's nodes may nest.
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
        if value.text == "-" and self._token.kind == "word":  # Caffe's parser lets a sign stand apart.
            value = value._replace(text="-" + self._take().text)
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
        guess = type_hint if name.text == "type" else misspelling
        owner = f"{name.text}, which takes {', '.join(choices)}" if len(choices) < 8 else name.text
        self._unknown[Unknown(value.text, owner, partial(guess, value.text, choices))].append(value.line)
        return []

    def _convert(self, name: Token, pieces: list[Token], spec: Descriptor) -> object:
        value = pieces[0]
        if spec.message_type is not None:
            inner = f"name: {value}" if spec.message_type.name == "ParamSpec" else "..."
            raise self._error(name, f"{name} takes a block, not {value}", f"write {name.text} {{ {inner} }}")
        if spec.cpp_type == spec.CPPTYPE_STRING:
            content = b"".join(self._string(name, piece) for piece in pieces)
            return content if spec.type == spec.TYPE_BYTES else content.decode()
        if value.kind == "string":
            fix = _newer(spec) or f"write {name.text}: {value.text[1:-1][:80]}"
            raise self._error(value, f"{name} takes no quotes", fix)
        if spec.enum_type is not None:
            return text_format.ParseEnum(spec, value.text)
        if spec.cpp_type == spec.CPPTYPE_BOOL:
            return text_format.ParseBool(value.text)
        if spec.cpp_type in (spec.CPPTYPE_FLOAT, spec.CPPTYPE_DOUBLE):
            number = text_format.ParseFloat(value.text)
            is_stored = spec.containing_type.name in ("BlobProto", "FillerParameter")
            if is_stored and abs(number) >= _FLOAT32_OVERFLOW and "inf" not in value.text.lower():
                raise beyond_float32(name.text, value.text[:80], at=self._file, line=value.line)
            return number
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

    def _check_names(self, types: Collection[str] | None) -> None:
        """Refuse all unknown names in one error. A lone unknown type is left to the registry, which says more."""
        if types is None and self._unknown and unknown.layer_types:
            types = [*unknown.layer_types(), *TRANSLATIONS]
        missing = [name for name in self._types if types is not None and name not in types]
        if self._unknown or missing[1:]:
            for name in missing:
                self._unknown[Unknown(name, "type", partial(type_hint, name, types or ()))] = self._types[name]
        if self._unknown:
            raise unknown_names(self._unknown, self._file)


def _spec(message: Message, name: Token) -> Descriptor:
    return message.DESCRIPTOR.fields_by_name[name.text]


def _newer(spec: Descriptor) -> str | None:
    """The remedy, if this field of the old `layers` was written as that of a `layer` is."""
    is_old = spec.containing_type.name == "V1LayerParameter" and spec.name in ("type", "param")
    return 'that is the form for a block named "layer": write layer, not layers' if is_old else None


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
