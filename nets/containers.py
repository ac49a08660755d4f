"""The lists and dicts that a net hands to scripts. An assignment to one either reaches the net or is refused."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, SupportsIndex, TypeVar

from ..layers.blob import Blob
from ..layers.python import BlobList
from ..proto import DemitasseError, notice, suggestion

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


class ParameterList(FixedList[Blob], BlobList):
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
        """Change the list alone."""
        list.__setitem__(self, key, value)

    def add_blob(self, *shape: int) -> None:
        """Add a blob of zeros. It comes too late to be a parameter, and a notice says so."""
        notice(f'a blob that is added to layer "{self._layer}" once the net is built is neither learned nor saved')
        list.append(self, Blob(str(len(self)), ()))
        self[-1].reshape(*shape)


class ParameterDict(FixedDict[list[Blob]]):
    """`net.params`. Assigning a list to a layer's name assigns each of its blobs."""

    def __setitem__(self, name: str, blobs: Any) -> None:
        if name not in self or not isinstance(blobs, Iterable):
            self._refuse(name)
        self[name][:] = blobs
