"""The conveniences of pycaffe's Net, each written in terms of the basic passes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..data.memory import MemoryFeed
from ..kernels.layout import Array
from ..layers.blob import Blob
from ..proto import DemitasseError
from ..proto.files import StrPath
from .weights import save_weights

if TYPE_CHECKING:
    from .net import Net

Callback = Callable[[int], object]


class PycaffeNet:
    """A base of `Net`, and of nothing else."""

    @property
    def _net(self) -> Net:
        return cast("Net", self)

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> dict[str, Array]:
        """Run any number of samples through the net, a batch at a time, and join the outputs and `blobs`.

        The last batch is padded with zeros. A blob without a batch axis, such as a loss, gets one entry for each batch.
        """
        batches, blobs = _Batches(self._net, inputs), as_list(blobs)
        return batches.join([_copied(self._net.forward(blobs, **batch)) for batch in batches])

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: ArrayLike
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """As `forward_all`, with a backward pass for each batch. `arrays` are inputs, and the diffs of outputs."""
        net, blobs, diffs = self._net, as_list(blobs), as_list(diffs)
        batches, data, gradients = _Batches(net, arrays), [], []
        for batch in batches:
            inputs: dict[str, Any] = {name: batch.pop(name) for name in net.inputs if name in batch}
            data.append(_copied(net.forward(blobs, **inputs)))
            gradients.append(_copied(net.backward(diffs, **batch)))
        return batches.join(data), batches.join(gradients)

    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Give the first MemoryData layer its samples, which are not copied."""
        feed = next((feed for feed in self._net.feeds.values() if isinstance(feed, MemoryFeed)), None)
        if feed is None:
            raise DemitasseError("the net has no MemoryData layer", fix="fill Input blobs with forward(name=array)")
        feed.set_arrays(data, labels)

    def share_with(self, other: Net) -> None:
        """Use the parameter values of `other`'s layers of the same names from now on. Either net may change them."""
        pairs: list[tuple[Blob, Blob]] = []
        for name, ours in self._net.params.items():
            theirs = other.params.get(name, ours)
            shapes = [[blob.shape for blob in blobs] for blobs in (ours, theirs)]
            if shapes[0] != shapes[1]:
                raise self._net.parameters.steps[name].node.error(
                    "cannot share the other net's parameters", found=f"shapes {shapes[1]}", expected=f"{shapes[0]}"
                )
            pairs += zip(ours, theirs, strict=True)
        if self._net.params and other.params.keys().isdisjoint(self._net.params):
            raise DemitasseError("the nets have no parameters to share", fix="layers are matched by their exact names")
        for blob, lender in pairs:
            if blob is not lender:
                # Both nets treat it as an array that the user holds, and convert it to their layouts at each pass.
                self._shared[blob] = lender.data_mirror.owner()
                blob.data_mirror.follow(self._shared[blob])

    @functools.cached_property
    def _shared(self) -> dict[Blob, Array]:
        return {}

    def save_hdf5(self, path: StrPath, *, diffs: bool = False) -> None:
        """Write the parameters in Caffe's HDF5 layout, whatever the file's name."""
        save_weights(self._net.graph, self._net.name, path, diffs=diffs, hdf5=True)

    def load_hdf5(self, path: StrPath) -> None:
        """The same as `copy_from`, which tells the format from the content."""
        self._net.copy_from(path)

    @property
    def top_names(self) -> dict[str, list[str]]:
        """The tops of each layer, by the layer's name."""
        return {step.node.name: [top.name for top in step.tops] for step in self._net.graph.steps}

    @property
    def bottom_names(self) -> dict[str, list[str]]:
        """The bottoms of each layer, by the layer's name."""
        return {step.node.name: [bottom.name for bottom in step.bottoms] for step in self._net.graph.steps}

    def before_forward(self, callback: Callback) -> None:
        """Call `callback(index)` before each layer's forward pass. With any callback, layers run one by one."""
        self.callbacks.setdefault("before_forward", []).append(callback)

    def after_forward(self, callback: Callback) -> None:
        self.callbacks.setdefault("after_forward", []).append(callback)

    def before_backward(self, callback: Callback) -> None:
        self.callbacks.setdefault("before_backward", []).append(callback)

    def after_backward(self, callback: Callback) -> None:
        self.callbacks.setdefault("after_backward", []).append(callback)

    @functools.cached_property
    def callbacks(self) -> dict[str, list[Callback]]:
        return {}

    @contextmanager
    def calling(self, direction: str, index: int) -> Iterator[None]:
        """Surround one layer's "forward" or "backward" pass with the callbacks."""
        for callback in self.callbacks.get(f"before_{direction}", ()):
            callback(index)
        yield
        for callback in self.callbacks.get(f"after_{direction}", ()):
            callback(index)

    # pycaffe meant the rest to be private, but scripts have long relied on it.

    @property
    def _layer_names(self) -> list[str]:
        return [step.node.name for step in self._net.graph.steps]

    @property
    def _blob_names(self) -> list[str]:
        return list(self._net.blobs)

    @property
    def _blobs(self) -> list[Blob]:
        return list(self._net.blobs.values())

    @property
    def _blob_loss_weights(self) -> list[float]:
        return list(self._net.blob_loss_weights.values())

    @property
    def _inputs(self) -> list[int]:
        return self._ids(self._net.inputs)

    @property
    def _outputs(self) -> list[int]:
        return self._ids(self._net.outputs)

    def _top_ids(self, index: int) -> list[int]:
        return self._ids(top.name for top in self._net.graph.steps[index].tops)

    def _bottom_ids(self, index: int) -> list[int]:
        return self._ids(bottom.name for bottom in self._net.graph.steps[index].bottoms)

    def _ids(self, names: Iterable[str]) -> list[int]:
        return list(map(self._blob_names.index, names))


class _Batches:
    """Arrays of equally many samples, cut into the net's batches."""

    def __init__(self, net: Net, arrays: Mapping[str, ArrayLike]) -> None:
        self._arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
        counts = {len(array) for array in self._arrays.values()}
        if len(counts) != 1 or 0 in counts:
            found = ", ".join(f'{len(array)} for "{name}"' for name, array in self._arrays.items()) or "no array"
            raise DemitasseError("each input needs the same number of samples, at least one", found=found)
        self._count = counts.pop()
        self._size = next((net.blobs[name].shape or (1,))[0] for name in [*arrays, *net.blobs] if name in net.blobs)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, self._count, self._size):
            yield {name: self._padded(array[start : start + self._size]) for name, array in self._arrays.items()}

    def join(self, results: list[dict[str, Array]]) -> dict[str, Array]:
        return {name: self._joined([result[name] for result in results]) for name in results[0]}

    def _padded(self, part: Array) -> Array:
        return np.pad(part, [(0, self._size - len(part))] + [(0, 0)] * (part.ndim - 1))

    def _joined(self, parts: list[Array]) -> Array:
        whole = np.concatenate([np.atleast_1d(part) for part in parts])
        return whole[: self._count] if all(part.shape[:1] == (self._size,) for part in parts) else whole


def as_list(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in arrays.items()}
