"""What a layer class states about itself as data, and the checks that follow from it."""

import enum
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast, overload

from google.protobuf.message import Message

from ..common.errors import DemitasseError, locate, notice, suggestion
from ..proto import caffe_pb2 as pb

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

    def read(self, spec: pb.NodeParameter) -> T:
        """The setting's value, checked."""
        block, _, name = self.path.rpartition(".")
        settings = getattr(spec, block) if block else spec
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
class Setting(Attribute[float]):
    """A number that the schema has no field for. Nets give it as `setting { name: "gain" value: 2 }`.

    Without a `default`, it is required.
    """

    path: str = ""
    default: float | None = None

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self.path, self.required = name, f"setting.{name}", self.default is None

    def read(self, spec: pb.NodeParameter) -> float:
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

    def write(self, spec: pb.NodeParameter, value: Any) -> None:
        spec.setting.add(name=self._name, value=[value])


def refuse_unknown_settings(spec: pb.NodeParameter, attributes: Mapping[str, Attribute[Any]]) -> None:
    for index, setting in enumerate(spec.setting):
        if not isinstance(attributes.get(setting.name), Setting):
            known = [name for name, each in attributes.items() if isinstance(each, Setting)]
            fix = suggestion(setting.name, known) or f"see: demitasse layers {spec.type}"
            raise DemitasseError(f'there is no setting "{setting.name}"', at=spec, field=f"setting[{index}]", fix=fix)


def notice_unused(spec: pb.NodeParameter, known: Collection[str]) -> None:
    """Point out settings that the layer's type does not read. Caffe skips them, so real nets have some."""
    for block, settings in spec.ListFields():
        if not block.name.endswith("_param") or block.name in known:
            continue
        assert isinstance(settings, Message)
        for field, value in settings.ListFields():
            path = f"{block.name}.{field.name}"
            if field.name == "engine":
                if value == pb.ConvolutionParameter.CUDNN:
                    notice("engine: CUDNN has no effect: every layer runs on the CPU")
            elif path not in known:
                notice(locate(f"{path} has no effect on this type of layer", at=spec, field=path))
