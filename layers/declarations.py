"""What a layer class states about itself as data, and the checks that follow from it."""

import copy
import enum
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast, overload

from google.protobuf.message import Message

from ..common.errors import DemitasseError, locate, notice, suggestion
from ..proto import caffe_pb2 as pb
from ..proto import plugins
from ..proto.net_spec import assign_proto

T = TypeVar("T")


class Fusion(enum.Enum):
    """A label for the kind of work that a layer does. It fuses nothing: that follows from the formulas of `lower`.

    `demitasse layers --json` shows it, and the estimate of compile time counts no kernel for an ELEMENTWISE layer.
    """

    ELEMENTWISE = enum.auto()
    REDUCE = enum.auto()
    CONVOLUTION = enum.auto()
    OPAQUE = enum.auto()


@dataclass(frozen=True)
class Port:
    """A bottom or a top. The last port may be `repeated`; no gradient crosses one that is not `differentiable`."""

    name: str
    optional: bool = False
    repeated: bool = False
    differentiable: bool = True


def match_ports(spec: pb.NodeParameter, kind: str, ports: Sequence[Port], count: int) -> list[Port]:
    """The port of each of a layer's `count` bottoms or tops, as `kind` says."""
    least = sum(not port.optional for port in ports)
    most = math.inf if ports and ports[-1].repeated else len(ports)
    if least <= count <= most:
        return [ports[min(index, len(ports) - 1)] for index in range(count)]
    allowed = f"{least}" if least == most else f"{least} or more" if most == math.inf else f"{least} to {most}"
    names = f" ({', '.join(port.name for port in ports)})" if ports else ""
    raise DemitasseError(f"wrong number of {kind}s", at=spec, field=kind, found=f"{count}", expected=allowed + names)


@dataclass
class Attribute(Generic[T]):
    """A setting of a layer, read as an attribute of its node. The type and the default come from the schema.

    A repeated field reads as a tuple, and an absent `optional` one as None. Limits apply to each number.
    """

    path: str
    required: bool = False
    optional: bool = False
    at_least: float | None = None
    at_most: float | None = None
    below: float | None = None
    above: float | None = None
    finite: bool = True

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, node: None, owner: type) -> Self: ...
    @overload
    def __get__(self, node: object, owner: type) -> T: ...
    def __get__(self, node: Any, owner: type) -> Self | T:
        if node is None:
            return self
        value = vars(node)[self._name] = self.read(node.spec)
        return value

    def holder(self, spec: pb.NodeParameter) -> Any:
        """The message that `path` starts from."""
        return spec

    def read(self, spec: pb.NodeParameter) -> T:
        """The setting's value, checked."""
        *blocks, name = self.path.split(".")
        settings = functools.reduce(getattr, blocks, self.holder(spec))
        value: Any = getattr(settings, name)
        repeated = isinstance(value, Sequence) and not isinstance(value, str)
        if not (value if repeated else settings.HasField(name)):
            if self.required:
                raise DemitasseError(f"{self.path} is missing", at=spec, field=self.path)
            if self.optional:
                return cast(T, None)
        self._check_limits(spec, value if repeated else [value])
        return cast(T, tuple(value) if repeated else value)

    def write(self, spec: pb.NodeParameter, value: Any) -> None:
        """Give the setting a value, in any form that the constructors of messages take."""
        for name in reversed(self.path.split(".")):
            value = {name: value}
        spec.MergeFrom(pb.NodeParameter(**value))

    def _check_limits(self, spec: pb.NodeParameter, values: Sequence[object]) -> None:
        for number in values:
            if isinstance(number, int | float) and (expected := self._broken_limit(number)):
                raise DemitasseError(
                    f"{self.path} is out of range", at=spec, field=self.path, found=f"{number:g}", expected=expected
                )

    def _broken_limit(self, number: float) -> str | None:
        if self.finite and not math.isfinite(number):
            return "a finite number"
        if self.at_least is not None and number < self.at_least:
            return f"at least {self.at_least:g}"
        if self.above is not None and number <= self.above:
            return f"more than {self.above:g}"
        if self.at_most is not None and number > self.at_most:
            return f"at most {self.at_most:g}"
        if self.below is not None and number >= self.below:
            return f"less than {self.below:g}"
        return None


@dataclass
class Setting(Attribute[Any]):
    """A setting of a plugin's layer, at a `path` such as "focal_loss_param.gamma". Nets may then have that field.

    `type` is by default that of `default`, or else float. It may be bool, int, float, str, a tuple of an enum's names,
    or a message such as FillerParameter. A field that the schema has keeps its type. Without a `default`, any other is
    required, unless it is `optional` or `repeated`.

    Without a path, it is a number that nets give as `setting { name: "gain" value: 2 }`.
    """

    path: str = ""
    default: Any = None
    type: Any = None
    repeated: bool = False

    def __post_init__(self) -> None:
        if not self.path or plugins.find_field(pb.NodeParameter, self.path):
            return
        self.repeated |= isinstance(self.default, list | tuple)
        example = next(iter(self.default or ()), None) if self.repeated else self.default
        kind = self.type or (float if example is None else type(example))
        if not (isinstance(kind, tuple) or kind in plugins.SCALARS or hasattr(kind, "DESCRIPTOR")):
            raise TypeError(f'"{self.path}" needs a type: bool, int, float, str, a tuple of names, or a message')
        plugins.declare(self.path, plugins.PluginField(kind, self.repeated))
        self.required |= self.default is None and not (self.optional or self.repeated)

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name = name
        if not self.path:
            self.path, self.required = f"setting.{name}", self.default is None

    def holder(self, spec: pb.NodeParameter) -> Any:
        """A copy of the message that has the field, with the default if the net gives no value."""
        holder = plugins.settings_of(spec) if self.path in plugins.FIELDS else copy.deepcopy(spec)
        *blocks, name = self.path.split(".")
        block = functools.reduce(getattr, blocks, holder)
        if self.default is not None and all(field.name != name for field, _ in block.ListFields()):
            assign_proto(block, name, self.default)
        return holder

    def read(self, spec: pb.NodeParameter) -> Any:
        """The value. That of an enum is its name."""
        if self.path.startswith("setting."):
            return self._read_number(spec)
        value, enum = super().read(spec), plugins.find_field(self.holder(spec), self.path).enum_type
        if enum is None or value is None:
            return value
        names = {each.number: each.name for each in enum.values}
        return tuple(map(names.get, value)) if isinstance(value, tuple) else names[value]

    def write(self, spec: pb.NodeParameter, value: Any) -> None:
        if self.path.startswith("setting."):
            spec.setting.add(name=self._name, value=[value])
        elif self.path in plugins.FIELDS:
            *blocks, name = self.path.split(".")
            settings = plugins.settings_of(pb.NodeParameter())
            assign_proto(functools.reduce(getattr, blocks, settings), name, value)
            plugins.add_settings(spec, settings)
        else:
            super().write(spec, value)

    def _read_number(self, spec: pb.NodeParameter) -> Any:
        values = [value for setting in spec.setting if setting.name == self._name for value in setting.value]
        if not values and self.default is not None:
            return self.default
        if len(values) != 1:
            cause = f'the setting "{self._name}" ' + ("has several values" if values else "is missing")
            raise DemitasseError(
                cause, at=spec, field="setting", fix=f'give setting {{ name: "{self._name}" value: 1 }}'
            )
        self._check_limits(spec, values)
        return values[0]


def refuse_unknown_settings(spec: pb.NodeParameter, attributes: Mapping[str, Attribute[Any]]) -> None:
    for index, setting in enumerate(spec.setting):
        known = [name for name, each in attributes.items() if each.path == f"setting.{name}"]
        if setting.name not in known:
            fix = suggestion(setting.name, known) or f"see: demitasse layers {spec.type}"
            raise DemitasseError(f'there is no setting "{setting.name}"', at=spec, field=f"setting[{index}]", fix=fix)


def notice_unused(spec: pb.NodeParameter, known: Collection[str]) -> None:
    """Point out settings that the layer's type does not read. Caffe skips them, so real nets have some."""
    added = plugins.settings_of(spec).ListFields() if spec.plugin_settings else ()
    for block, settings in (*spec.ListFields(), *added):
        if not block.name.endswith("_param") or block.name in known:
            continue
        assert isinstance(settings, Message)
        for field, value in settings.ListFields():
            path = f"{block.name}.{field.name}"
            if field.name == "engine":
                if value == pb.ConvolutionParameter.CUDNN:
                    notice("engine: CUDNN has no effect: every layer runs on the CPU")
            elif not any(f"{each}.".startswith(f"{path}.") for each in known):
                notice(locate(f"{path} has no effect on this type of layer", at=spec, field=path))
