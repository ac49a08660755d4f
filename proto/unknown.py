"""Reporting the names in a text that no dialect has, with what each may have meant."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..common.errors import DemitasseError, did_you_mean
from .dialects.old_caffe import PARAM_SPEC_FIELDS
from .fork_owners import forks_with

Descriptor: TypeAlias = Any  # Each of protobuf's back ends has its own classes for these.

_MAX_LISTED = 100
PLUGIN_FIX = "a Python file can add a layer and its settings: give it as --plugin FILE (see docs/nets.md, Plugins)"

layer_types: Callable[[], Collection[str]] | None = None
"""Gives the types of layer. The registry, which lies above this folder, sets it."""


@dataclass(frozen=True)
class Unknown:
    """A field, an enum value or a type. `hint` says what it may have meant; it is asked only if this is listed."""

    name: str
    owner: str
    hint: Callable[[], str | None] = field(compare=False)

    def __str__(self) -> str:
        hint = self.hint()
        return f'"{self.name[:80]}" in {self.owner}' + (f" ({hint})" if hint else "")


def misspelling(name: str, candidates: Collection[str]) -> str | None:
    """Suggest the nearest candidate, ignoring the ending "_param", which would make any two look alike."""
    by_stem = {each.removesuffix("_param"): each for each in candidates}
    guess = by_stem.get(did_you_mean(name[:80].removesuffix("_param"), by_stem) or "")
    return guess and f'did you mean "{guess}"?'


def type_hint(name: str, candidates: Collection[str]) -> str | None:
    """Name the forks that have an unknown type, or else the type that it may be a slip for."""
    forks = forks_with(name)
    return f"a layer of the fork {' or '.join(forks)}" if forks else misspelling(name, candidates)


def field_hint(name: str, here: Sequence[Descriptor], around: Sequence[Descriptor]) -> str | None:
    """Say where an unknown field belongs, or how it is spelt. `around` describes the enclosing block."""
    if name in PARAM_SPEC_FIELDS and here[0].name == "NodeParameter":
        newer = f"param {{ {PARAM_SPEC_FIELDS[name]}: ... }}"
        return f"that is the old spelling, for layers {{ }}: write {newer} for each blob"
    if name == "origin" or (name.endswith("_param") and forks_with(name.removesuffix("_param"))):
        return None
    if inside := [each.name for each in _fields(here) if each.message_type and _takes(each, name)]:
        return f"it belongs inside {' or '.join(inside[:3])}" + (", or a similar block" if inside[3:] else "")
    if any(name in each.fields_by_name for each in around):
        return "it belongs outside this block: is a } missing before it?"
    return misspelling(name, [each.name for each in _fields(here)])


def unknown_names(lines_of: dict[Unknown, list[int]], file: str) -> DemitasseError:
    """Build one error that lists all unknown names, in the order of the text."""
    groups = sorted(lines_of.items(), key=lambda group: group[1][0])
    (first, first_lines), count = groups[0], sum(len(lines) for _, lines in groups)
    cause = f"unknown name {first}"
    if count > 1:
        cause = f"{count} unknown names"
        for unknown, lines in groups[:_MAX_LISTED]:
            cause += f"\n  line {lines[0]}: {unknown}" + (f", {len(lines)} times" if len(lines) > 1 else "")
        if len(groups) > _MAX_LISTED:
            cause += f"\n  and {len(groups) - _MAX_LISTED} others"
    explained = all((each.hint() or "").startswith(("that is", "it belongs")) for each, _ in groups[:_MAX_LISTED])
    of_layers = any(each.owner == "type" or each.name.endswith("_param") for each, _ in groups)
    fix = PLUGIN_FIX if of_layers else "if a fork of Caffe added it, it is not supported: try without it"
    return DemitasseError(cause, at=file, line=first_lines[0], fix=None if explained else fix)


def _fields(messages: Sequence[Descriptor]) -> list[Descriptor]:
    """List the fields of these messages. Of two with one name, the first message's counts."""
    found = {each.name: each for message in messages[::-1] for each in message.fields}
    return [each for name, each in found.items() if name != "origin"]


def _takes(block: Descriptor, name: str) -> bool:
    """Whether a block has this field. Whole layers and nets do not count: they have nearly any name."""
    return name in block.message_type.fields_by_name and "origin" not in block.message_type.fields_by_name
