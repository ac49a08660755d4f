"""`Net`: building a net, running it, and loading and saving its weights.

A forward pass feeds the sources and runs each section of the net, of which there is usually one. A section hands the
blobs to its engine (engine/sections.py), and the engine runs its program of kernels (engine/kernel_engine.py).
Ranges of steps are of indices into `graph.steps`.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError, notice
from ..common.files import StrPath, as_path, write_atomically
from ..data import Feed
from ..data.feed import MemoryFeed
from ..kernels.ir.layout import Array, aligned_zeros
from ..kernels.plan.tuning import Tuning
from ..layers.blob import Blob
from ..layers.node import Clock
from ..layers.normalization.batch_norm import warn_of_missing_statistics
from ..layers.python import Python
from ..layers.sources import DataLayer, Input, SourceLayer
from ..proto import caffe_pb2 as pb
from ..proto import to_text
from .arguments import InputBatches, Weights, as_list, check_names, fresh_seed, read_request, set_arrays
from .blobs import (
    COPY_VALUES,
    EDIT_THE_NET,
    DiffDict,
    FixedDict,
    FixedList,
    ParameterDict,
    ParameterList,
    assign_parameters,
    keep_only,
    make_blobs,
    name_lists,
)
from .engine.base import Engine, choose_engine
from .engine.budget import Budget, unfused_bytes
from .engine.gradient_progress import GradientListener
from .engine.pool import EnginePool
from .engine.sections import EngineSection, Partition
from .engine.trace import print_debug_info
from .graph.branching import find_branches
from .graph.domains import read_as_indices
from .graph.gradients import choose_gradients, withheld_gradients
from .graph.mixing import connect_mixed_labels
from .graph.parameter_blob import ParameterBlob
from .graph.steps import Step
from .graph.wiring import build_graph
from .weights.files import load_inline_weights, load_weights, save_weights, store_arrays
from .weights.parameters import ParameterStore

_FIXED = {
    **dict.fromkeys(("blobs", "params"), COPY_VALUES),
    **dict.fromkeys(("layers", "layer_dict", "blob_loss_weights"), EDIT_THE_NET),
    **dict.fromkeys(("phase", "precision", "engine_name"), "build another Net, which may share= this one's parameters"),
}
"""The members that a net is built on, each with what to do in place of assigning to it."""


Callback = Callable[[int], object]
"""Called with the index of a layer."""

_nets: weakref.WeakSet[Net] = weakref.WeakSet()


class Net:
    """The layers of a description that belong to one phase, with their blobs and parameters.

    `source` (in pycaffe, `network_file`) is a .prototxt file or its text, the name of a net in the zoo, a
    NetParameter, or a run folder, which brings its weights. `weights` may come third, and pycaffe's orders of arguments
    work too. `level` replaces the description's own, and `stages` add to its. `dialect` names the fork of Caffe that it
    was written for.

    `keep` names the blobs that must be readable beside inputs, outputs and losses, which leaves the engine free to
    fuse the others away; by default all are. `engine` is "kernels" or "reference". `seed` fixes the initial weights,
    the order of the data and every random draw. Layers use the parameters of their namesakes in the net `share`.
    `precision` "bf16" stores feature maps as bfloat16. The net is refused if it does not fit in memory together with
    `spare_arenas` further copies of its parameters, which a solver needs for its history.
    """

    def __init__(
        self,
        source: StrPath | pb.NetParameter | None = None,
        phase: int | StrPath | None = None,
        *more: Any,
        weights: Weights | None = None,
        level: int | None = 0,
        stages: Iterable[str] | None = None,
        keep: Iterable[str] | None = None,
        engine: str | None = None,
        seed: int | None = None,
        share: Net | None = None,
        precision: str = "fp32",
        spare_arenas: int = 0,
        dialect: str | None = None,
        network_file: StrPath | None = None,
    ) -> None:
        source = network_file if source is None else source
        spec, weights = read_request(source, phase, more, weights=weights, level=level, stages=stages, dialect=dialect)
        self.name, self.phase, self.engine_name = spec.name, spec.state.phase, choose_engine(engine)
        self.debug_info = spec.debug_info
        self.clock = Clock(fresh_seed() if seed is None else seed)
        self.graph = graph = build_graph(spec, self.clock)
        self.feeds: dict[str, Feed] = {}
        """By the `feed_name` of their layers."""
        for index, node in enumerate(node for node in graph.nodes if isinstance(node, DataLayer)):
            node.feed_name = f"{node.name}#{index}" if node.name in self.feeds else node.name
            self.feeds[node.feed_name] = feed = node.open()
            node.shapes = feed.shapes[: len(node.spec.top)]
        for feed in list(self.feeds.values())[:1]:
            for each in graph.nodes:
                each.use_feed(feed)
        connect_mixed_labels(graph, self.feeds)
        self.blobs = FixedDict(make_blobs(graph), "net.blobs", COPY_VALUES)
        self.branches = find_branches(graph)
        choose_gradients(graph, force=spec.force_backward)
        keep = None if keep is None else as_list(keep)
        kept = self.blobs if keep is None else keep_only(self.blobs, keep, graph, spec)

        layers = [node.instance if isinstance(node, Python) else node for node in graph.nodes]
        self.layers: list[Any] = FixedList(layers, "net.layers")
        """As in pycaffe, a Python layer appears as the user's own object."""
        self.layer_dict: dict[str, Any] = FixedDict(dict(zip(self._layer_names, layers, strict=True)), "net.layer_dict")
        loss_weights = {name: values[-1].loss_weight for name, values in graph.values.items()}
        self.blob_loss_weights = FixedDict(loss_weights, "net.blob_loss_weights")
        self.inputs = [name for node in graph.nodes if isinstance(node, Input) for name in node.spec.top]
        unnamed = {step.tops[0] for step in graph.steps if step.tops and not step.node.spec.top}
        self.outputs = sorted(end.name for end in graph.ends if end not in unnamed)

        self.precision = precision
        self.parameters: ParameterStore = ParameterStore(graph, share.parameters if share else None)
        for step in graph.steps:
            step.node.blobs = self._parameter_list(step)
            step.node.in_net = True
        params = {name: step.node.blobs for name, step in self.parameters.steps.items()}
        self.params = ParameterDict(params, "net.params", "assign a list of blobs, to a layer that has parameters")
        self._budget = Budget(graph, spec, copies=1 + (self.phase == pb.TRAIN) + spare_arenas, keeps_all=keep is None)
        self._pool = EnginePool(self.engine_name, precision, self.parameters, self._budget)
        self.partition = Partition(graph, self.blobs, kept, self.branches, self._pool)

        self._sources = {index: step for index, step in enumerate(graph.steps) if isinstance(step.node, SourceLayer)}
        self._losses = {top: index for index, step in enumerate(graph.steps) for top in step.tops if top.loss_weight}
        self._updates_statistics = any(node.updates_statistics for node in graph.nodes)
        self._callbacks: dict[str, list[Callback]] = {}
        self._zeros_explained = False
        self._cleared = 0
        """The version of the gradients at which those of the frozen parameters were last cleared."""
        self._lock = threading.RLock()
        """Passes share their memory, so threads take turns."""
        _nets.add(self)
        self._allocate()
        self._fill_constants()
        self._initialise(weights)
        self._unchecked_statistics = share is None
        self._spec, self._keep = spec, keep
        self._members = {*vars(self), "_members"}
        """Any others were added by a subclass or a script."""

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle or a copy has: the description and options, the weights, the inputs, and added members."""
        with self._lock:
            return {
                "source": self._spec,
                "options": {"keep": self._keep, "engine": self.engine_name, "precision": self.precision},
                "seed": self.clock.seed,
                "weights": {
                    name: [blob.data_mirror.read().copy() for blob in step.parameters]
                    for name, step in self.parameters.steps.items()
                },
                "inputs": {name: self.blobs[name].data_mirror.read().copy() for name in self.inputs},
                "record": self.graph.record,
                "added": {name: value for name, value in vars(self).items() if name not in self._members},
            }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        spec = state["source"]
        Net.__init__(self, spec, spec.state.phase, level=spec.state.level, seed=state["seed"], **state["options"])
        for name, arrays in state["weights"].items():
            store_arrays(self.parameters, dict(zip(self.parameters.steps[name].parameters, arrays, strict=True)))
        for name, array in state["inputs"].items():
            self.blobs[name].reshape(*array.shape)
            self.blobs[name].data_mirror.write(array)
        self.reshape()
        self.graph.record = state["record"]
        vars(self).update(state["added"])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self) and value is not vars(self)[name] and value != vars(self)[name]:
            raise DemitasseError(f"cannot assign to net.{name}", fix=_FIXED[name])
        super().__setattr__(name, value)

    # Passes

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
            set_arrays({name: self.blobs[name].data_mirror for name in self.inputs}, inputs, "input")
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
            set_arrays({name: self.blobs[name].diff_mirror for name in self.outputs}, top_diffs, "output")
            self._backward(last, first)
            for name in [*as_list(diffs), *top_diffs]:
                if text := self.blobs[name].diff_notice:
                    notice(text)
            return DiffDict(shown)

    def run_forward(self, steps: range | None = None) -> float:
        """A forward pass that converts no blob unless the user holds it. Returns the weighted sum of the losses."""
        steps = self.partition.all_steps if steps is None else steps
        with self._lock:
            if self._callbacks:
                self._begin_forward()
                for index in steps:
                    with self._calling("forward", index):
                        self._feed(range(index, index + 1))
                        self._compute(range(index, index + 1))
            else:
                self._feed(steps)  # A batch that cannot be read leaves the clock alone.
                self._begin_forward()
                self._compute(steps)
            if self.debug_info:
                print_debug_info(self.partition, steps, backward=False)
            return self._loss(steps)

    def run_backward(
        self, accumulate: bool, listener: GradientListener | None = None, steps: range | None = None
    ) -> None:
        """A backward pass that adds to the parameters' gradients or, without `accumulate`, replaces them."""
        steps = self.partition.all_steps if steps is None else steps
        with self._lock:
            if self._callbacks:
                if not accumulate:
                    self.parameters.clear_gradients()
                for index in reversed(steps):
                    with self._calling("backward", index):
                        self._differentiate(range(index, index + 1), True)
                if listener is not None:
                    listener.finish()
                    self.parameters.gradient_mirrors.refresh()
            else:
                self._differentiate(steps, accumulate, listener)
            if self.debug_info:
                print_debug_info(self.partition, steps, backward=True)

    def reshape(self) -> None:
        """Bring the shapes of all blobs into line with those of the inputs. A pass does so by itself."""
        with self._lock:
            for step in self._sources.values():
                self._reshape_source(step)
            for section in self.partition.sections:
                section.reshape()

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> dict[str, Array]:
        """Run any number of samples through the net, a batch at a time, and join the outputs and `blobs`.

        The last batch is padded with zeros. A blob without a batch axis, such as a loss, gets one entry for each batch.
        """
        batches, blobs = InputBatches(self.blobs, inputs), as_list(blobs)
        return batches.join([_copied(self.forward(blobs, **batch)) for batch in batches])

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: ArrayLike
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Run any number of samples forward and backward, as `forward_all` does. `arrays` are inputs or top diffs."""
        blobs, diffs = as_list(blobs), as_list(diffs)
        batches, data, gradients = InputBatches(self.blobs, arrays), [], []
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

    def before_forward(self, callback: Callback) -> None:
        """Call `callback(index)` before each layer's forward pass. With any callback, layers run one by one."""
        self._callbacks.setdefault("before_forward", []).append(callback)

    def after_forward(self, callback: Callback) -> None:
        self._callbacks.setdefault("after_forward", []).append(callback)

    def before_backward(self, callback: Callback) -> None:
        self._callbacks.setdefault("before_backward", []).append(callback)

    def after_backward(self, callback: Callback) -> None:
        self._callbacks.setdefault("after_backward", []).append(callback)

    # Parameters and their files

    def share_with(self, other: Net) -> None:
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

    def clear_param_diffs(self) -> None:
        """Set the diff of every parameter to zero."""
        self.parameters.clear_gradients()

    def copy_from(self, path: Weights) -> None:
        """Load weights into the layers that they name. If they are refused, nothing changes."""
        load_weights(self.parameters, path)

    def save(self, path: StrPath, *, diffs: bool = False) -> None:
        """Write a .caffemodel, or HDF5 if the name ends in .h5 or .hdf5; with the gradients too if `diffs`."""
        save_weights(self.graph, self.name, path, diffs=diffs)

    def save_hdf5(self, path: StrPath, *, diffs: bool = False) -> None:
        """Write the parameters in Caffe's HDF5 layout, whatever the file's name."""
        save_weights(self.graph, self.name, path, diffs=diffs, hdf5=True)

    def save_prototxt(self, path: StrPath) -> None:
        """Write the layers that this net has, without their weights."""
        spec = pb.NetParameter(name=self.name, force_backward=self._spec.force_backward or None)
        spec.layer.extend(step.node.spec for step in self.graph.steps if not step.inserted)
        for layer in spec.layer:
            layer.ClearField("blobs")
        write_atomically(as_path(path, "the net"), to_text(spec).encode(errors="replace"))

    load_hdf5 = copy_from

    # Structure, memory and engines

    @property
    def top_names(self) -> dict[str, list[str]]:
        """The tops of each layer, by the layer's name."""
        return name_lists({step.node.name: step.tops for step in self.graph.steps}, "net.top_names")

    @property
    def bottom_names(self) -> dict[str, list[str]]:
        """The bottoms of each layer, by the layer's name."""
        return name_lists({step.node.name: step.bottoms for step in self.graph.steps}, "net.bottom_names")

    def close(self) -> None:
        """Stop prefetching and release the data sources now, rather than when the net is dropped."""
        for feed in self.feeds.values():
            feed.close()

    @property
    def branched(self) -> list[Step]:
        """The steps that run only when their branch is taken."""
        return [step for step in self.graph.steps if self.branches[step]]

    def skipped_parameters(self) -> list[ParameterBlob]:
        """The parameters that no layer used in the last forward pass."""
        if not self.branches:
            return []
        used = {blob for step in self.parameters.steps.values() if self.branches.runs(step) for blob in step.parameters}
        return [blob for blob in self.parameters.blobs if blob not in used]

    def parameter_bytes(self) -> int:
        """The bytes of the parameters that the net does not borrow, with their gradients and spare arenas."""
        return self._budget.copies * self.parameters.values.nbytes

    def blob_bytes(self, *, planned: bool) -> int:
        """The bytes of blobs and their gradients: as `planned`, which takes time, or else a generous estimate."""
        parts = [section.part for section in self.partition.sections]
        return sum(map(self._pool.measure, parts)) if planned else 2 * sum(map(unfused_bytes, parts))

    @property
    def always_compiles(self) -> bool:
        """Whether a new shape is compiled at once. A solver sets it, so that rounding does not depend on history."""
        return self._pool.always_compiles

    @always_compiles.setter
    def always_compiles(self, always: bool) -> None:
        self._pool.always_compiles = always

    @property
    def tuning(self) -> Tuning | None:
        """The choices of kernels that were made by timing. Setting it makes the net plan again."""
        return self._pool.tuning

    @tuning.setter
    def tuning(self, tuning: Tuning | None) -> None:
        self._pool.tuning = tuning
        self.forget_engines()

    def tune(self, seconds: float) -> int:
        """Time other kernels for the present shapes. Returns for how many layer shapes one of them was better."""
        self.tuning = tuning = self.tuning or Tuning()
        self.reshape()
        for section in self.partition.sections:
            self._pool.measure(section.part)  # Planning tells `tuning` what there is to choose.
        return tuning.measure(seconds, forward_only=self.phase == pb.TEST)

    def forget_engines(self) -> None:
        """Plan again at the next pass."""
        self._pool.forget()
        for section in self.partition.sections:
            section.forget()

    @property
    def engine(self) -> Engine:
        """The engine of a net that runs in one piece, for the present shapes: compiled, if it can be."""
        self.reshape()
        (section,) = (section for section in self.partition.sections if isinstance(section, EngineSection))
        return section.load(force_compile=True)

    # The stages of building

    def _allocate(self) -> None:
        """Allocate the arenas. A net that might not fit is planned now, to be refused before any weights are read."""
        self._budget.approve(0)
        size = sum(blob.size for blob in self.parameters.blobs)
        self.parameters.place(aligned_zeros(size), aligned_zeros(size))
        if not self._budget.allows(self.blob_bytes(planned=False)):
            self._budget.approve(self.blob_bytes(planned=True))
        self._pool.spread(self.parameters.values)

    def _fill_constants(self) -> None:
        """Write the constant tops of data layers. Labels lose their fraction, as when Caffe reads them."""
        nodes = [node for node in self.graph.nodes if isinstance(node, DataLayer)]
        constants = [constant for node in nodes for constant in node.constants().items()]
        indices = read_as_indices(self.graph) if constants else set()
        for name, array in constants:
            self.blobs[name].data_mirror.write(np.trunc(array) if self.graph.values[name][0] in indices else array)

    def _initialise(self, weights: Weights | None) -> None:
        """Give the parameters their values: from the file, the description, a Python layer or else a filler."""
        own, done = set(self.parameters.blobs), set()
        for step in self.graph.steps:
            if isinstance(step.node, Python):
                step.node.adopt_parameters(initialise=[blob in own and blob not in done for blob in step.parameters])
                vars(step.node.instance)["blobs"] = step.node.blobs
                done.update(step.parameters)
        done |= load_inline_weights(self.parameters, self.graph)
        if weights is not None:
            done |= load_weights(self.parameters, weights)
        self.parameters.fill(self.clock.seed, skip=done)

    def _parameter_list(self, step: Step) -> ParameterList:
        """The step's parameters as scripts see them. The list does not keep the net alive."""
        weak_net, weak_step = weakref.ref(self), weakref.ref(step)

        def on_assign(blobs: dict[int, Blob]) -> None:
            if blobs and (net := weak_net()) and (step := weak_step()):
                sharing = [each for each in _nets if each.parameters.value_mirrors is net.parameters.value_mirrors]
                assign_parameters(step, blobs, net.parameters, [each.parameters for each in sharing])
                for each in sharing:
                    each.forget_engines()
                    each.partition.restart()
                    each._cleared = 0

        return ParameterList(step.parameters, step.node.name, on_assign)

    # The stages of a pass

    @contextmanager
    def _calling(self, direction: str, index: int) -> Iterator[None]:
        """Surround one layer's "forward" or "backward" pass with the callbacks."""
        for callback in self._callbacks.get(f"before_{direction}", ()):
            callback(index)
        yield
        for callback in self._callbacks.get(f"after_{direction}", ()):
            callback(index)

    def _feed(self, steps: range) -> None:
        for index, step in self._sources.items():
            if index not in steps:
                continue
            if isinstance(step.node, DataLayer):
                for top, batch in zip(step.tops, self.feeds[step.node.feed_name].next(), strict=False):
                    if batch is not None:
                        self.blobs[top.name].reshape(*batch.shape)
                        self.blobs[top.name].data_mirror.write(batch)
            self._reshape_source(step)

    def _reshape_source(self, step: Step) -> None:
        shapes = [self.blobs[top.name].shape for top in step.tops]
        if isinstance(step.node, SourceLayer) and shapes != [top.shape for top in step.tops]:
            step.node.shapes = shapes
            step.infer()

    def _begin_forward(self) -> None:
        if self._updates_statistics:
            self.parameters.advance()  # Beforehand, so that weights derived in this pass serve the backward one too.
        self.clock.passes += 1

    def _compute(self, steps: range) -> None:
        self.parameters.value_mirrors.pack()
        if self._unchecked_statistics:
            self._unchecked_statistics = False
            warn_of_missing_statistics(self.graph.nodes)
        try:
            for section in self.partition.forward_order(steps):
                section.forward()
        finally:
            self.parameters.value_mirrors.refresh()

    def _loss(self, steps: range) -> float:
        total = 0.0
        for loss, index in self._losses.items():
            if index in steps and self.branches.runs(loss):
                values = self.blobs[loss.name].data_mirror.read().astype(np.float32, copy=False)
                total += loss.loss_weight * float(values.sum() if values.ndim else values)
        return total

    def _differentiate(self, steps: range, accumulate: bool, listener: GradientListener | None = None) -> None:
        self.parameters.gradient_mirrors.pack()
        self.parameters.value_mirrors.pack()
        order = self.partition.backward_order(steps)
        if not accumulate and self._cleared != self.parameters.gradient_mirrors.version:
            for blob in self.partition.frozen:
                blob.gradients.fill(0)
            self._cleared = self.parameters.gradient_mirrors.version
        if not accumulate and self.partition.shares_parameters:
            self.parameters.clear_gradients()
            accumulate = True
        for section, floor in order:
            section.backward(accumulate, None if listener is None else partial(_advance_above, listener, floor))
        if listener is not None:
            listener.finish()
        self.parameters.gradient_mirrors.refresh()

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
        """A forward pass over layers given by index, both included."""
        steps = self._range(start, end)
        if start:
            self.partition.check_forward(steps)
        return self.run_forward(steps)

    def _backward(self, start: int, end: int) -> None:
        steps = self._range(end, start)
        if steps != self.partition.all_steps:
            self.partition.check_backward(steps)
        self.run_backward(True, steps=steps)
        if not self._zeros_explained:
            self._zeros_explained = True
            self._mark_withheld_gradients()

    def _mark_withheld_gradients(self) -> None:
        """Attach a notice to each diff that stays zero because, as in Caffe, training does not need it."""
        fix = "add force_backward: true to the net"
        if not (withheld := withheld_gradients(self.graph)):
            return
        if not any(any(step.wanted) for step in self.graph.steps):
            notice(f"backward computes nothing, since no loss depends on a parameter that learns: {fix}")
            return
        for name in withheld:
            text = f'backward leaves the diff of "{name}" alone, since it lies between no loss and a learned parameter'
            self.blobs[name].diff_notice = f"{text}: {fix}"

    _set_input_arrays = set_input_arrays

    def _batch(self, arrays: Mapping[str, ArrayLike]) -> Iterator[dict[str, Any]]:
        return iter(InputBatches(self.blobs, arrays))

    def _range(self, first: int, last: int) -> range:
        if first < 0 or last >= len(self.graph.steps):
            raise DemitasseError(f"there are no layers {first} to {last}", expected=f"0 to {len(self.graph.steps) - 1}")
        return range(first, last + 1)

    @property
    def _layer_names(self) -> list[str]:
        return [node.name for node in self.graph.nodes]

    _blob_names = property(lambda self: list(self.blobs))
    _blobs = property(lambda self: FixedList(self.blobs.values(), "net._blobs", COPY_VALUES))
    _blob_loss_weights = property(lambda self: FixedList(self.blob_loss_weights.values(), "net._blob_loss_weights"))
    _inputs = property(lambda self: self._ids(self.inputs))
    _outputs = property(lambda self: self._ids(self.outputs))

    def _top_ids(self, index: int) -> list[int]:
        return self._ids(top.name for top in self.graph.steps[index].tops)

    def _bottom_ids(self, index: int) -> list[int]:
        return self._ids(bottom.name for bottom in self.graph.steps[index].bottoms)

    def _ids(self, names: Iterable[str]) -> list[int]:
        return list(map(self._blob_names.index, names))


def _copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: arrays[name].copy() for name in arrays}


def _advance_above(listener: GradientListener, floor: int, offset: int) -> None:
    """Report gradients as complete, but for those below `floor`, which later sections write."""
    listener.advance(max(floor, offset))


def _unlock() -> None:
    """Renew the locks in a forked child, where the thread that was in a pass does not exist."""
    for net in _nets:
        net._lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock)
