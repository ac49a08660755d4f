"""A net's blobs, and the lists and dicts in which scripts get them. An assignment takes effect or is refused."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, SupportsIndex, TypeVar

import numpy as np

from ..common.errors import DemitasseError, notice, suggestion
from ..kernels.ir.layout import Array
from ..kernels.ir.tensor import FLOAT
from ..layers.blob import Blob
from ..layers.python import BlobList, Python
from ..layers.sources import SourceLayer
from ..proto import caffe_pb2 as pb
from .arguments import check_names
from .graph.parameter_blob import ParameterBlob
from .graph.steps import Graph, Step, Value
from .weights.parameters import ParameterStore

T = TypeVar("T")

EDIT_THE_NET = "change the net's description, and build a new Net"
COPY_VALUES = "to copy values into a blob, write blob.data[...] = values"


class FixedList(list[T]):
    """A list that refuses changes. `what` is its name in a script. Copies of it are ordinary lists."""

    def __init__(self, items: Iterable[T], what: str, fix: str = EDIT_THE_NET) -> None:
        super().__init__(items)
        self.what, self._fix = what, fix

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise DemitasseError(f"cannot change {self.what}", fix=self._fix)

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = extend = insert = pop = remove = clear = reverse = sort = _refuse


class FixedDict(dict[str, T]):
    """A dict that refuses assignments. `what` is its name in a script. Copies of it are ordinary dicts."""

    def __init__(self, items: Mapping[str, T], what: str, fix: str = EDIT_THE_NET) -> None:
        super().__init__(items)
        self._what, self._fix = what, fix

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __setitem__(self, name: str, value: T) -> None:
        if name not in self or value is not self[name]:
            self._refuse(name)

    def update(self, *others: Any, **named: T) -> None:
        for name, value in dict(*others, **named).items():
            self[name] = value

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def setdefault(self, name: str, _: Any = None, /) -> T:
        return self[name] if name in self else self._refuse(name)

    def _refuse(self, name: str) -> NoReturn:
        fix = None if name in self else suggestion(str(name), self)
        raise DemitasseError(f'cannot assign to {self._what}["{name}"]', fix=fix or self._fix)


class _AnyBlobList(type):
    """Lets ParameterList be pycaffe's BlobVec: scripts test `type(net.params[name]) is BlobVec`, and make their own."""

    def __call__(cls, *arguments: Any) -> Any:
        return super().__call__(*arguments) if arguments[1:] else BlobList(*arguments)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, BlobList)


class ParameterList(FixedList[Blob], BlobList, metaclass=_AnyBlobList):
    """A layer's parameters. Assigning a blob to an item makes the layer use that blob, as in pycaffe.

    `on_assign` hears the new blobs by their indices, and may refuse them.
    """

    def __init__(self, blobs: Sequence[Blob], layer: str, on_assign: Callable[[dict[int, Blob]], None]) -> None:
        super().__init__(blobs, f'the number or order of the parameters of layer "{layer}"')
        self._layer, self._on_assign, self._count = layer, on_assign, len(blobs)

    def __setitem__(self, key: SupportsIndex | slice, value: Any) -> None:
        blobs = list(self)
        blobs[key] = value
        if len(blobs) != len(self):
            raise DemitasseError(f"cannot change {self.what}", found=f"{len(blobs)} blobs", expected=f"{len(self)}")
        for blob in blobs:
            if not isinstance(blob, Blob):
                cause = f'a parameter of layer "{self._layer}" must be a blob'
                raise DemitasseError(cause, found=type(blob).__name__, fix=COPY_VALUES)
        self._on_assign({index: blobs[index] for index in range(self._count) if blobs[index] is not self[index]})
        self.show(slice(None), blobs)

    def show(self, key: int | slice, value: Any) -> None:
        """Replace items of the list without telling the net."""
        list.__setitem__(self, key, value)

    def add_blob(self, *shape: int) -> None:
        """Add a blob of zeros. It comes too late to be a parameter, and a notice says so."""
        notice(f'a blob that is added to layer "{self._layer}" once the net is built is neither learned nor saved')
        list.append(self, Blob(str(len(self)), ()))
        self[-1].reshape(*shape)


class ParameterDict(FixedDict[list[Blob]]):
    """The type of `net.params`. Assigning a list to a layer's name assigns each of its blobs."""

    def __setitem__(self, name: str, blobs: Any) -> None:
        if name not in self or not isinstance(blobs, Iterable):
            self._refuse(name)
        self[name][:] = blobs


class DiffDict(dict[str, Array]):
    """What `backward` returns. Training loops ignore it, so a diff's notice waits until somebody takes that diff."""

    def __init__(self, blobs: list[Blob]) -> None:
        super().__init__({blob.name: blob.diff_mirror.view() for blob in blobs})
        self._notices = {blob.name: blob.diff_notice for blob in blobs}

    def __getitem__(self, name: str) -> Array:
        if text := self._notices.get(name):
            notice(text)
        return super().__getitem__(name)


def name_lists(values: Mapping[str, Iterable[Value]], what: str) -> dict[str, list[str]]:
    """The names of each layer's tops or bottoms, in a dict and lists that refuse changes."""
    return FixedDict({layer: FixedList((value.name for value in own), what) for layer, own in values.items()}, what)


def make_blobs(graph: Graph) -> dict[str, Blob]:
    """Infer the graph's shapes and types. A Python layer is set up on the way, with the blobs made so far."""
    blobs = {name: Blob(name, ()) for name in graph.values}
    for step in graph.steps:
        for top, dtype in zip(step.tops, step.node.top_types([each.dtype for each in step.bottoms]), strict=True):
            first = graph.values[top.name][0]
            blobs[top.name].data_mirror.dtype = dtype.numpy if top is first or dtype is first.dtype else FLOAT
            blobs[top.name].diff_mirror.blank = top.loss_weight
        if isinstance(step.node, Python):
            sides = {"a layer's list of bottoms": step.bottoms, "a layer's list of tops": step.tops}
            step.node.attach(
                *(FixedList([blobs[each.name] for each in side], what, COPY_VALUES) for what, side in sides.items())
            )
        graph.infer_shapes([step])
        for top in step.tops:
            blobs[top.name].reshape(*top.shape)
    return blobs


def keep_only(blobs: Mapping[str, Blob], names: list[str], graph: Graph, spec: pb.NetParameter) -> set[str]:
    """Drop all blobs but these, the sources', the ends and the Python layers'. Names of other phases may occur."""
    check_names(names, {*blobs, *(top for layer in spec.layer for top in layer.top)}, "blob")
    kept = {*names, *(end.name for end in graph.ends)}
    for step in graph.steps:
        node = step.node
        if isinstance(node, SourceLayer) or node.is_loss:
            kept.update(node.spec.top)
        if isinstance(node, Python):
            kept.update(value.name for value in (*step.bottoms, *step.tops))
        kept.update(top for top, weight in zip(node.spec.top, node.spec.loss_weight, strict=False) if weight)
    for name in blobs.keys() - kept:
        blobs[name].drop()
    return kept


def assign_parameters(step: Step, blobs: dict[int, Blob], own: ParameterStore, sharing: list[ParameterStore]) -> None:
    """Give a layer other blobs as its parameters, as `net.params[name][index] = blob` does in pycaffe.

    A parameter of the net's `own` arenas is shared from now on, with its gradient. Any other blob shares its values.
    All nets that are `sharing` the arenas, such as a solver's test nets, follow.
    """
    arena = own.value_mirrors
    for index, blob in blobs.items():
        _check_assignment(step, index, blob, is_parameter=blob.data_mirror.group is arena)
    for index, blob in blobs.items():
        old = step.parameters[index]
        places = [
            (user, position)
            for each in sharing
            for user in each.graph.steps
            for position, parameter in enumerate(user.parameters)
            if parameter is old
        ]
        if isinstance(blob, ParameterBlob) and blob.data_mirror.group is arena:
            places = [
                (user, position) for user, position in places if (user.node.name, position) == (step.node.name, index)
            ]
            new = blob
            old.diff_mirror.write(np.zeros(old.shape))  # No pass may be left to replace this gradient.
        else:
            new = old.vacate()
            new.share_values(blob)
            for each in sharing:
                each.blobs[:] = [new if known is old else known for known in each.blobs]
        for user, position in places:
            user.parameters[position] = new
            assert isinstance(user.node.blobs, ParameterList)
            user.node.blobs.show(position, blob)
        own.loaded.add(new)


def _check_assignment(step: Step, index: int, blob: Blob, *, is_parameter: bool) -> None:
    old, cause = step.parameters[index], f'cannot use "{blob.name}" as the {step.declared[index].name}'
    blob.data_mirror.check_kept()
    if blob.shape != old.shape or blob.data_mirror.dtype != old.data_mirror.dtype:
        found, expected = (f"{each.data_mirror.dtype} of shape {each.shape}" for each in (blob, old))
        raise step.node.error(cause, found=found, expected=expected)
    if is_parameter and isinstance(blob, ParameterBlob) and blob.statistic != old.statistic:
        raise step.node.error(f"{cause}: one is a statistic, and the other is learned")
