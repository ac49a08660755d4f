"""`Node`, the base class of layers, with all that a layer's file needs to declare and register one."""

import enum
import functools
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..common.errors import DemitasseError, locate, notice, suggestion
from ..data import Feed
from ..kernels.codegen.random import Key
from ..kernels.ir.expr import Expr, Operand
from ..kernels.ir.layout import Array, Dims, Layout, Shape
from ..kernels.ir.tensor import WORD, Tensor
from ..kernels.ops.indexed import SparseRows
from ..kernels.ops.views import View
from ..kernels.plan.builder import Builder, HostCall
from ..proto import caffe_pb2 as pb
from .blob import Blob
from .declarations import Attribute as Attribute
from .declarations import Fusion as Fusion
from .declarations import Port as Port
from .declarations import match_ports, notice_unused, refuse_unknown_settings
from .dtypes import ANY, FLOATS, NUMBERS, DType, Signature

T = TypeVar("T")
Shapes: TypeAlias = Sequence[Shape]
Exprs: TypeAlias = Sequence[Expr]
Views: TypeAlias = Sequence[View]
Arrays: TypeAlias = Sequence[Array]
Gradients: TypeAlias = list[Array | None]
"""The gradient of each input of a layer, or None for one that has none."""


class Phase(enum.IntEnum):
    """TRAIN or TEST: a number, as in pycaffe, that prints as its name, as in the Caffe of Faster R-CNN."""

    TRAIN = pb.TRAIN
    TEST = pb.TEST

    def __str__(self) -> str:
        return self.name


@dataclass
class Clock:
    """The seed, the count of passes and the rank: all that a net's random draws depend on."""

    seed: int = 0
    passes: int = 0
    """Forward passes begun."""
    rank: int = 0
    ranks: int = 1


class Parameter:
    """A blob that a layer asks the net to keep for it. A `statistic` is updated by the layer, never by a solver.

    `shape` may be a layout, for kernels that want another order. `filler` may be a dict, and by default gives zeros.
    """

    def __init__(
        self,
        name: str,
        shape: Shape | Layout,
        filler: pb.FillerParameter | Mapping[str, Any] | None = None,
        statistic: bool = False,
    ) -> None:
        self.layout = shape if isinstance(shape, Layout) else Layout(tuple(shape))
        self.name, self.shape, self.statistic = name, self.layout.shape, statistic
        self.filler = filler if isinstance(filler, pb.FillerParameter) else pb.FillerParameter(**filler or {})


class Lowered(NamedTuple):
    """A layer's tops as formulas, and how to add its backward pass: from the tops' gradients to the inputs'."""

    tops: Exprs
    backward: Callable[[Exprs], Sequence[Expr | None]] = lambda _: ()


class LoweredViews(NamedTuple):
    """The same for a layer that chooses its layouts. A top's gradient arrives under the map of that top.

    An input's gradient is a view, or a formula under the map with which that input came. A parameter's may be sparse.
    """

    tops: Views
    backward: Callable[[Exprs], Sequence[View | Expr | SparseRows | None]] = lambda _: ()


class Node:
    """One layer: its settings and its mathematics. It holds no buffers.

    `forward` and `backward` are the definition, in NumPy. Their `inputs` are the bottoms and then the parameters, as
    logical arrays of float32 or float64, of which only statistics may be written.
    """

    bottoms: ClassVar[tuple[Port, ...]] = (Port("x"),)
    tops: ClassVar[tuple[Port, ...]] = (Port("y"),)
    fusion: ClassVar[Fusion] = Fusion.OPAQUE
    is_loss: ClassVar[bool] = False
    """The first top counts towards the net's loss by default, and need not be named."""
    without_effect: ClassVar[tuple[str, ...]] = ()
    """Settings that only choose among Caffe's ways to reach the same result."""
    signatures: ClassVar[tuple[Signature, ...]] = ()
    """The legal types; the first that fits counts. With none, any floats give float32, and labels may be int32."""
    dynamic = False
    """The shapes of the tops depend on the data: `reshape` gives those before the first pass, `forward` any others."""
    pure: ClassVar[bool] = False
    """The tops depend on the bottoms and the settings alone, so constant bottoms give constant tops."""
    has_effects: ClassVar[bool] = False
    """The layer must run even if nothing uses its tops."""
    weights_by_output = False
    """The layer is a product with weights and a bias, into which a scale for each channel of the top can fold."""
    most_ports: ClassVar[int | None] = None
    """With more bottoms and tops than this it runs on NumPy, since its kernels would take long to plan and compile."""
    updates_statistics = False
    """Whether a forward pass writes to the parameters."""
    carried: list[Array] = []  # noqa: RUF012
    """Copies of the arrays that the next pass starts from, if the layer keeps any. Assign it to go back there."""
    in_net = False
    """A net has been built on the settings, so that a change to them would be lost."""

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        self.spec, self.clock = spec, clock
        self.name, self.type = spec.name, spec.type
        self.phase: int = Phase(spec.phase if spec.HasField("phase") else phase)
        self.stream = spec.name
        """The name that keys this layer's draws. The graph makes it unique."""
        self.blobs: list[Blob] = []
        """The parameters, once a net has made them."""
        self.bottom_ports = match_ports(spec, "bottom", self.bottoms, len(spec.bottom))
        self.top_ports = match_ports(spec, "top", self.tops, max(len(spec.top), self.is_loss))
        attributes = self.attributes()
        refuse_unknown_settings(spec, attributes)
        for name in attributes:
            getattr(self, name)
        notice_unused(spec, {*self.without_effect, *(attribute.path for attribute in attributes.values())})

    def __repr__(self) -> str:
        return f"<{self.type} {self.name!r}>"

    def __setattr__(self, name: str, value: Any) -> None:
        if self.in_net and name == "blobs":
            self.blobs[:] = value
        elif self.in_net and (name in ("name", "type", "phase", "spec", "batch_size") or name in self.attributes()):
            raise self.error(f"cannot change {name} in a net", fix="change the net's description, and build a new Net")
        else:
            super().__setattr__(name, value)

    @classmethod
    @functools.cache
    def attributes(cls) -> dict[str, Attribute[Any]]:
        """The settings that the class and its bases declare."""
        members = (member for base in reversed(cls.__mro__) for member in vars(base).items())
        return {name: member for name, member in members if isinstance(member, Attribute)}

    @classmethod
    def legal_types(cls) -> tuple[Signature, ...]:
        bottoms = tuple(FLOATS if port.differentiable else NUMBERS for port in cls.bottoms)
        return cls.signatures or (Signature(bottoms, (DType.FLOAT32,)),)

    @property
    def training(self) -> bool:
        return self.phase == pb.TRAIN

    def setup(self, bottoms: Shapes) -> list[Parameter] | None:
        """Declare the parameters, if any, and fix whatever depends on the first shapes. Called once."""
        return []

    def use_feed(self, feed: Feed) -> None:
        """Called once a net has opened its first data layer, for a layer that must know which samples a batch has."""

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        """Check the shapes of the bottoms, and return those of the tops. By default, all have the first bottom's."""
        return [bottoms[0] for _ in self.top_ports]

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        """Check the types of the bottoms, and return those of the tops. The layer's `dtype` spares indices."""
        signature = next((each for each in self.legal_types() if each.takes(bottoms)), None)
        if signature is None:
            legal = dict.fromkeys(each.describe(len(bottoms), len(self.top_ports)) for each in self.legal_types())
            raise self.error(
                "the types of the bottoms are not supported",
                "bottom",
                found=", ".join(f'"{name}" is {dtype}' for name, dtype in zip(self.spec.bottom, bottoms, strict=True)),
                expected="; ".join(legal),
                fix="put a Cast layer before this one",
            )
        tops = signature.gives(len(self.top_ports))
        if not self.spec.HasField("dtype"):
            return tops
        if not all(top.is_float for top in tops):
            raise self.error(f"dtype cannot change a top of {tops[0]}", "dtype", fix="put a Cast layer after this one")
        stored = self.read_dtype(self.spec.dtype, "dtype", FLOATS if bottoms else ANY)
        spared = [index and not port.differentiable for index, port in enumerate(self.top_ports)]
        return [top if keeps else stored for top, keeps in zip(tops, spared, strict=True)]

    def forward(self, inputs: Arrays) -> list[Array]:
        """Return the tops."""
        raise NotImplementedError

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        """Return the gradients of the inputs, given those of the tops."""
        return [None] * len(inputs)

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        """Add the forward pass to a program of kernels, or give None to run on NumPy.

        State every gradient: the program drops whatever nobody needs.
        """
        return None

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews | None:
        """The same for inputs in whatever layouts they have. A layer that can work in place on these overrides this.

        By default they are brought into the standard one for `lower`. Parameters are flat, or in their own layouts.
        """
        return in_standard_layout(p, inputs, len(self.spec.bottom), self.lower, self.reshape)

    def channel_affine(self, parameters: Exprs, x: Shape) -> tuple[Expr, Operand] | None:
        """The scale and shift, if all that the layer does is x * scale + shift for each channel."""
        return None

    def operations(self, top: Shape) -> int:
        """Multiplications and additions of a matrix product that makes this top, counted as in direct convolution."""
        return 0

    @classmethod
    def keeps_state(cls) -> bool:
        """Whether its passes may depend on earlier ones, other than through its parameters."""
        return cls.carried is not Node.carried or cls.save_state is not Node.save_state

    def save_state(self) -> bytes | None:
        """Any state but `carried` that the next pass starts from. A solver saves it for snapshots, and to undo."""
        return None

    def load_state(self, state: bytes | None) -> None:
        """Go back to a saved state. With None, the net is resuming from a snapshot that has none for this layer."""

    def key(self, count: int) -> Key:
        """The key of this pass's draws, where each rank makes `count` of them."""
        return Key.of(self.clock.seed, self.stream, self.clock.passes, first=self.clock.rank * count)

    def lower_key(self, p: Builder, count: int) -> Tensor:
        """Memory that holds `key` during each pass of a program."""
        words = np.zeros(3, WORD)
        p.add(HostCall("key", lambda: words.put(range(3), self.key(count)), reads=[]))
        return Tensor(Dims(), WORD, plain=True, memory=words)

    def error(self, cause: str, field: str | None = None, **details: Any) -> DemitasseError:
        """An error that names this layer, its file and the line of `field`."""
        return DemitasseError(cause, at=self.spec, field=field, **details)

    def warn(self, text: str, field: str | None = None) -> None:
        notice(locate(text, at=self.spec, field=field))

    def shape_error(self, cause: str, index: int, shape: Shape, expected: str, fix: str | None = None) -> Exception:
        """An error about the shape of one bottom."""
        found = f'"{self.spec.bottom[index]}" is {shape}'
        return self.error(cause, f"bottom[{index}]", found=found, expected=expected, fix=fix)

    def check_same_shapes(self, bottoms: Shapes, fix: str | None = None) -> None:
        """Refuse any of these, the first bottoms, whose shape is not that of the very first."""
        for index, shape in enumerate(bottoms):
            if shape != bottoms[0]:
                expected = f'{bottoms[0]}, like "{self.spec.bottom[0]}"'
                raise self.shape_error("bottom shapes differ", index, shape, expected, fix)

    def check_count(self, what: str, field: str, count: int, allowed: Container[int], expected: str) -> None:
        """Refuse a number of tops, or of a setting's values, that is not among those `allowed`."""
        if count not in allowed:
            raise self.error(f"wrong number of {what}", field, found=f"{count}", expected=expected)

    def one_for_each(self, what: str, field: str, values: Sequence[T], count: int, of: str) -> tuple[T, ...]:
        """A value for each of `count` things, from a setting that gives one for all or one for each."""
        self.check_count(what, field, len(values), (1, count), f"1, or one for each of the {count} {of}")
        return tuple(values) * count if len(values) == 1 else tuple(values)

    def check_four_axes(self, bottoms: Shapes) -> None:
        for index, shape in enumerate(bottoms):
            if len(shape) != 4:
                raise self.shape_error(f"{self.type} needs four axes", index, shape, "(N, C, H, W)")

    def read_dtype(self, name: str, field: str, allowed: Sequence[DType] = ANY) -> DType:
        """The type that a setting names."""
        if name.lower() not in allowed:
            fix = None if name.lower() in ANY else suggestion(name, allowed)
            raise self.error(f'{field} cannot be "{name}"', field, expected=f"one of {', '.join(allowed)}", fix=fix)
        return DType(name.lower())

    def resolve_axis(self, axis: int, shape: Shape, field: str) -> int:
        """An axis of the first bottom, counted from the front even if the setting counts from the back."""
        if not -len(shape) <= axis < len(shape):
            raise self.error(f"there is no axis {axis}", field, found=f'"{self.spec.bottom[0]}" is {shape}')
        return axis % len(shape)


def in_standard_layout(
    p: Builder,
    inputs: Views,
    count: int,
    lower: Callable[[Builder, Exprs, Shapes], Lowered | None],
    reshape: Callable[[Shapes], Shapes],
) -> LoweredViews | None:
    """Use a lowering that knows no other layout. The first `count` inputs are bottoms, and the others parameters."""
    shapes = [x.shape for x in inputs[:count]]
    lowered = lower(p, [x.to_standard(p) for x in inputs[:count]] + [x.values for x in inputs[count:]], shapes)
    if lowered is None:
        return None

    def backward(dys: Exprs) -> list[View | Expr | None]:
        dxs = lowered.backward(dys)
        views = (None if dx is None else View.standard(dx, shape) for dx, shape in zip(dxs, shapes, strict=False))
        return [*views, *dxs[count:]]

    return LoweredViews(list(map(View.standard, lowered.tops, reshape(shapes))), backward)


N = TypeVar("N", bound=type[Node])
REGISTERED: dict[str, type[Node]] = {}


def register(name: str) -> Callable[[N], N]:
    """A class decorator that makes a layer available to nets."""

    def add(cls: N) -> N:
        if name in REGISTERED:
            raise ValueError(f'the layer type "{name}" is already registered')
        REGISTERED[name] = cls
        return cls

    return add
