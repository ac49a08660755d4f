"""pycaffe's ways to run a net and to look into it, each written in terms of the basic passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.memory_feed import MemoryFeed
from ..kernels.ir.layout import Array
from ..layers.blob import Blob
from ..layers.mirror import Mirror
from ..proto import DemitasseError, notice
from .arguments import as_list
from .blobs import check_names
from .containers import COPY_VALUES, FixedDict, FixedList
from .graph.gradients import withheld_gradients
from .graph.parameter_blob import ParameterBlob
from .passes import Callback, Passes


class PycaffeNet(Passes):
    """A base of `Net`, which provides the members declared here."""

    inputs: list[str]
    outputs: list[str]
    params: dict[str, list[Blob]]
    blob_loss_weights: dict[str, float]
    _zeros_explained = False

    def forward(
        self,
        blobs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **inputs: ArrayLike,
    ) -> dict[str, Array]:
        """Set any `inputs`, run the net, and return the data of its outputs and of `blobs`.

        Only the layers from `start` to `end` run, both included. With `end`, its tops take the place of the outputs.
        The arrays are live, as in Caffe: the next pass overwrites them.
        """
        first, last = self._between(start, end)
        outputs = self.outputs if end is None else [top.name for top in self.graph.steps[last].tops]
        shown = self._find([*outputs, *as_list(blobs)])
        with self._lock:
            _assign({name: self.blobs[name].data_mirror for name in self.inputs}, inputs, "input")
            self._forward(first, last)
            return {blob.name: blob.data for blob in shown}

    def backward(
        self,
        diffs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **top_diffs: ArrayLike,
    ) -> dict[str, Array]:
        """Set the diffs of any outputs, run the net backward, and return the diffs of its inputs and of `diffs`.

        Only the layers from `start` down to `end` run. With `end`, its bottoms take the place of the inputs.
        The diffs of parameters add up from call to call; all others are replaced.
        """
        first, last = self._between(end, start)
        inputs = self.inputs if end is None else [bottom.name for bottom in self.graph.steps[first].bottoms]
        shown = self._find([*inputs, *as_list(diffs)])
        with self._lock:
            _assign({name: self.blobs[name].diff_mirror for name in self.outputs}, top_diffs, "output")
            self._backward(last, first)
            for name in [*as_list(diffs), *top_diffs]:
                if text := self.blobs[name].diff_notice:
                    notice(text)
            return _Diffs(shown)

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> dict[str, Array]:
        """Run any number of samples through the net, a batch at a time, and join the outputs and `blobs`.

        The last batch is padded with zeros. A blob without a batch axis, such as a loss, gets one entry for each batch.
        """
        batches, blobs = _Batches(self, inputs), as_list(blobs)
        return batches.join([_copied(self.forward(blobs, **batch)) for batch in batches])

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: ArrayLike
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """As `forward_all`, with a backward pass for each batch. `arrays` are inputs, and the diffs of outputs."""
        blobs, diffs = as_list(blobs), as_list(diffs)
        batches, data, gradients = _Batches(self, arrays), [], []
        for batch in batches:
            inputs: dict[str, Any] = {name: batch.pop(name) for name in self.inputs if name in batch}
            data.append(_copied(self.forward(blobs, **inputs)))
            gradients.append(_copied(self.backward(diffs, **batch)))
        return batches.join(data), batches.join(gradients)

    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Give the first MemoryData layer its samples, which are not copied."""
        feed = next((feed for feed in self.feeds.values() if isinstance(feed, MemoryFeed)), None)
        if feed is None:
            raise DemitasseError("the net has no MemoryData layer", fix="fill Input blobs with forward(name=array)")
        feed.set_arrays(data, labels)

    def share_with(self, other: PycaffeNet) -> None:
        """Use the parameter values of `other`'s layers of the same names from now on. Either net may change them."""
        ours, theirs = self.parameters.steps, other.parameters.steps
        pairs: list[tuple[ParameterBlob, ParameterBlob]] = []
        for name, step in ours.items():
            lent = theirs.get(name, step).parameters
            shapes = [[blob.shape for blob in blobs] for blobs in (step.parameters, lent)]
            if shapes[0] != shapes[1]:
                raise step.node.error(
                    "cannot share the other net's parameters", found=f"shapes {shapes[1]}", expected=f"{shapes[0]}"
                )
            pairs += zip(step.parameters, lent, strict=True)
        if ours and theirs.keys().isdisjoint(ours):
            raise DemitasseError("the nets have no parameters to share", fix="layers are matched by their exact names")
        for blob, lender in pairs:
            if blob is not lender:
                blob.share_values(lender)

    @property
    def top_names(self) -> dict[str, list[str]]:
        """The tops of each layer, by the layer's name."""
        names = {step.node.name: [top.name for top in step.tops] for step in self.graph.steps}
        return FixedDict({name: FixedList(tops, "net.top_names") for name, tops in names.items()}, "net.top_names")

    @property
    def bottom_names(self) -> dict[str, list[str]]:
        """The bottoms of each layer, by the layer's name."""
        names = {step.node.name: [bottom.name for bottom in step.bottoms] for step in self.graph.steps}
        what = "net.bottom_names"
        return FixedDict({name: FixedList(bottoms, what) for name, bottoms in names.items()}, what)

    def before_forward(self, callback: Callback) -> None:
        """Call `callback(index)` before each layer's forward pass. With any callback, layers run one by one."""
        self._callbacks.setdefault("before_forward", []).append(callback)

    def after_forward(self, callback: Callback) -> None:
        self._callbacks.setdefault("after_forward", []).append(callback)

    def before_backward(self, callback: Callback) -> None:
        self._callbacks.setdefault("before_backward", []).append(callback)

    def after_backward(self, callback: Callback) -> None:
        self._callbacks.setdefault("after_backward", []).append(callback)

    def _between(self, first: str | None, last: str | None) -> tuple[int, int]:
        """The indices of two layers, or of the net's first and last."""
        if first is None and last is None:
            return 0, len(self.graph.steps) - 1
        names = self._layer_names
        check_names([name for name in (first, last) if name is not None], names, "layer")
        indices = 0 if first is None else names.index(first), len(names) - 1 if last is None else names.index(last)
        if indices[0] > indices[1]:
            fix = "exchange start and end: a forward pass starts at the earlier layer, a backward pass at the later"
            raise DemitasseError(f'the layer "{first}" comes after "{last}"', fix=fix)
        return indices

    def _find(self, names: list[str]) -> list[Blob]:
        check_names(names, self.blobs, "blob")
        blobs = [self.blobs[name] for name in names]
        for blob in blobs:
            blob.data_mirror.check_kept()
        return blobs

    # pycaffe meant the rest to be private, but scripts have long relied on it.

    def _forward(self, start: int, end: int) -> float:
        """As in pycaffe: layers by index, both included."""
        steps = self._range(start, end)
        if start:
            self.runner.check_forward(steps)
        return self.run_forward(steps)

    def _backward(self, start: int, end: int) -> None:
        steps = self._range(end, start)
        if steps != self.runner.all_steps:
            self.runner.check_backward(steps)
        self.run_backward(True, steps=steps)
        if not self._zeros_explained:
            self._zeros_explained = True
            self._mark_withheld_gradients()

    def _mark_withheld_gradients(self) -> None:
        """Like Caffe we leave out gradients that training does not need. Whoever looks at one is told why it is 0."""
        fix = "add force_backward: true to the net"
        if not (withheld := withheld_gradients(self.graph)):
            return
        if not any(any(step.wanted) for step in self.graph.steps):
            notice(f"backward computes nothing, since no loss depends on a parameter that learns: {fix}")
            return
        for name in withheld:
            text = f'backward leaves the diff of "{name}" alone, since it lies between no loss and a learned parameter'
            self.blobs[name].diff_notice = f"{text}: {fix}"

    def _set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        self.set_input_arrays(data, labels)

    def _batch(self, arrays: Mapping[str, ArrayLike]) -> Iterator[dict[str, Any]]:
        return iter(_Batches(self, arrays))

    def _range(self, first: int, last: int) -> range:
        if first < 0 or last >= len(self.graph.steps):
            raise DemitasseError(f"there are no layers {first} to {last}", expected=f"0 to {len(self.graph.steps) - 1}")
        return range(first, last + 1)

    @property
    def _layer_names(self) -> list[str]:
        return [step.node.name for step in self.graph.steps]

    @property
    def _blob_names(self) -> list[str]:
        return list(self.blobs)

    @property
    def _blobs(self) -> list[Blob]:
        return FixedList(self.blobs.values(), "net._blobs", COPY_VALUES)

    @property
    def _blob_loss_weights(self) -> list[float]:
        return FixedList(self.blob_loss_weights.values(), "net._blob_loss_weights")

    @property
    def _inputs(self) -> list[int]:
        return self._ids(self.inputs)

    @property
    def _outputs(self) -> list[int]:
        return self._ids(self.outputs)

    def _top_ids(self, index: int) -> list[int]:
        return self._ids(top.name for top in self.graph.steps[index].tops)

    def _bottom_ids(self, index: int) -> list[int]:
        return self._ids(bottom.name for bottom in self.graph.steps[index].bottoms)

    def _ids(self, names: Iterable[str]) -> list[int]:
        return list(map(self._blob_names.index, names))


class _Diffs(dict[str, Array]):
    """What `backward` returns. Training loops ignore it, so a diff's notice waits until somebody takes that diff."""

    def __init__(self, blobs: list[Blob]) -> None:
        super().__init__({blob.name: blob.diff_mirror.view() for blob in blobs})
        self._notices = {blob.name: blob.diff_notice for blob in blobs}

    def __getitem__(self, name: str) -> Array:
        if text := self._notices.get(name):
            notice(text)
        return super().__getitem__(name)


class _Batches:
    """Arrays of equally many samples, cut into the net's batches."""

    def __init__(self, net: PycaffeNet, arrays: Mapping[str, ArrayLike]) -> None:
        self._arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
        counts = {len(array) for array in self._arrays.values()}
        if len(counts) != 1 or 0 in counts:
            found = ", ".join(f'{len(array)} for "{name}"' for name, array in self._arrays.items()) or "no array"
            raise DemitasseError("each input needs the same number of samples, at least one", found=found)
        self._count = counts.pop()
        self._size = next((net.blobs[name].shape or (1,))[0] for name in [*arrays, *net.blobs] if name in net.blobs)
        if not self._size:
            raise DemitasseError("the net's batch is empty", fix="reshape its inputs to hold one sample or more")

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


def _assign(mirrors: Mapping[str, Mirror], arrays: Mapping[str, ArrayLike], kind: str) -> None:
    """Copy arrays into the mirrors of their names. Their shapes may differ only by axes of one."""
    check_names(arrays, mirrors, kind)
    for name, given in arrays.items():
        array, shape = np.asarray(given), mirrors[name].shape
        if array.dtype.kind in "USc":
            raise DemitasseError(f'the array for {kind} "{name}" does not hold real numbers', found=f"{array.dtype}")
        if array.shape != shape and array.squeeze().shape != tuple(extent for extent in shape if extent != 1):
            fix = f'call net.blobs["{name}"].reshape{array.shape} first' if kind == "input" else None
            raise DemitasseError(
                f'the array for {kind} "{name}" has the wrong shape',
                found=f"{array.shape}",
                expected=f"{shape}",
                fix=fix,
            )
        mirrors[name].write(array)


def _copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: arrays[name].copy() for name in arrays}
