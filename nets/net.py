"""A net that runs, with pycaffe's interface."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data import Feed
from ..kernels.layout import Array, aligned_zeros
from ..layers.blob import Blob
from ..layers.mirror import Mirror
from ..layers.node import Clock
from ..layers.python import Python
from ..layers.sources import Fed, Input
from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from ..proto.files import StrPath
from .arguments import Weights, read_request
from .blobs import check_names, keep_only, make_blobs
from .branching import find_branches
from .budget import Budget, unfused_bytes
from .engine import choose_engine
from .engine_pool import EnginePool
from .gradients import choose_gradients
from .graph import Step
from .parameters import ParameterBlob, Parameters
from .passes import Passes
from .pycaffe import as_list
from .runner import Runner
from .seeds import fresh_seed
from .weights import load_inline_weights, load_weights, save_weights
from .wiring import build_graph


class Net(Passes):
    """The layers of a description that belong to one phase, with their blobs and parameters.

    `source` (in pycaffe, `network_file`) is a .prototxt file or its text, the name of a net in the zoo, or a
    NetParameter. `weights` may come third, and pycaffe's orders of arguments work too. `level` replaces the
    description's own, and `stages` add to its.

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
        level: int = 0,
        stages: Iterable[str] | None = None,
        keep: Iterable[str] | None = None,
        engine: str | None = None,
        seed: int | None = None,
        share: Net | None = None,
        precision: str = "fp32",
        spare_arenas: int = 0,
        network_file: StrPath | None = None,
    ) -> None:
        source = network_file if source is None else source
        spec, weights = read_request(source, phase, more, weights=weights, level=level, stages=stages)
        self.name, self.phase, self.engine_name = spec.name, spec.state.phase, choose_engine(engine)
        self.debug_info = spec.debug_info
        self.clock = Clock(fresh_seed() if seed is None else seed)
        self.graph = graph = build_graph(spec, self.clock)
        nodes = [step.node for step in graph.steps]
        self.feeds: dict[str, Feed] = {}
        self._open_feeds([node for node in nodes if isinstance(node, Fed)])
        self.blobs = make_blobs(graph)
        self.branches = find_branches(graph)
        choose_gradients(graph, force=spec.force_backward)
        kept = self.blobs if keep is None else keep_only(self.blobs, as_list(keep), graph, spec)

        self.layers: list[Any] = [node.instance if isinstance(node, Python) else node for node in nodes]
        """As in pycaffe, a Python layer appears as the user's own object."""
        self.layer_dict = {node.name: layer for node, layer in zip(nodes, self.layers, strict=True)}
        self.blob_loss_weights = {name: values[-1].loss_weight for name, values in graph.values.items()}
        self.inputs = [name for node in nodes if isinstance(node, Input) for name in node.spec.top]
        unnamed = {step.tops[0] for step in graph.steps if step.tops and not step.node.spec.top}
        self.outputs = sorted(end.name for end in graph.ends if end not in unnamed)

        self.precision = precision
        self.parameters: Parameters = Parameters(graph, share.parameters if share else None, allocate=False)
        self.params = {name: step.node.blobs for name, step in self.parameters.steps.items()}
        budget = Budget(graph, spec, copies=1 + (self.phase == pb.TRAIN) + spare_arenas, keeps_all=keep is None)
        pool = EnginePool(self.engine_name, precision, self.parameters, budget)
        super().__init__(Runner(graph, self.blobs, kept, self.branches, self.parameters, pool), pool)
        self._allocate(budget)
        self._initialise(weights)
        self._unchecked_statistics = share is None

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
            return {blob.name: blob.diff for blob in shown}

    def clear_param_diffs(self) -> None:
        """Set the diff of every parameter to zero."""
        self.parameters.clear_gradients()

    def copy_from(self, path: Weights) -> None:
        """Load weights into the layers that they name. If they are refused, nothing changes."""
        load_weights(self.parameters, path)

    def save(self, path: StrPath, *, diffs: bool = False) -> None:
        """Write a .caffemodel, or HDF5 if the name ends in .h5; with the parameters' gradients too if `diffs`."""
        save_weights(self.graph, self.name, path, diffs=diffs)

    def close(self) -> None:
        """Stop prefetching and release the data sources now, rather than when the net is dropped."""
        for feed in self.feeds.values():
            feed.close()

    @property
    def branched(self) -> list[Step]:
        """The steps that run only when their branch is taken."""
        return [step for step in self.graph.steps if self.branches[step]]

    def skipped_parameters(self) -> list[ParameterBlob]:
        """Those that no layer used in the last forward pass."""
        if not self.branches:
            return []
        used = {blob for step in self.parameters.steps.values() if self.branches.runs(step) for blob in step.parameters}
        return [blob for blob in self.parameters.blobs if blob not in used]

    def _open_feeds(self, nodes: list[Fed]) -> None:
        for node in nodes:
            if node.name in self.feeds:
                raise node.error("another data layer has this name", "name", fix="rename one of them")
            feed = node.open()
            self.feeds[node.name], node.shapes = feed, feed.shapes[: len(node.spec.top)]

    def _allocate(self, budget: Budget) -> None:
        """A net that might not fit is planned now, so that it is refused before any data or weights are read."""
        parts = [section.part for section in self.runner.sections]
        budget.approve(0)
        size = sum(blob.size for blob in self.parameters.blobs)
        self.parameters.place(aligned_zeros(size), aligned_zeros(size))
        if not budget.allows(2 * sum(map(unfused_bytes, parts))):
            budget.approve(sum(map(self._pool.measure, parts)))

    def _initialise(self, weights: Weights | None) -> None:
        """Fill constant tops. Parameters come from the file, the description, a Python layer or else a filler."""
        for node in (step.node for step in self.graph.steps if isinstance(step.node, Fed)):
            for name, array in node.constants().items():
                self.blobs[name].data_mirror.write(array)
        own, done = set(self.parameters.blobs), set()
        for step in self.graph.steps:
            if isinstance(step.node, Python):
                step.node.adopt_parameters(initialise=[blob in own and blob not in done for blob in step.parameters])
                done.update(step.parameters)
        done |= load_inline_weights(self.parameters, self.graph)
        if weights is not None:
            done |= load_weights(self.parameters, weights)
        self.parameters.fill(self.clock.seed, skip=done)

    def _between(self, first: str | None, last: str | None) -> tuple[int, int]:
        """The indices of two layers, or of the net's first and last."""
        if first is None and last is None:
            return 0, len(self.layers) - 1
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


def _assign(mirrors: Mapping[str, Mirror], arrays: Mapping[str, ArrayLike], kind: str) -> None:
    """Copy arrays into the mirrors of their names. Their shapes may differ only by axes of one."""
    check_names(arrays, mirrors, kind)
    for name, given in arrays.items():
        array, shape = np.asarray(given), mirrors[name].shape
        if array.squeeze().shape != tuple(extent for extent in shape if extent != 1):
            fix = f'call net.blobs["{name}"].reshape{array.shape} first' if kind == "input" else None
            raise DemitasseError(
                f'the array for {kind} "{name}" has the wrong shape',
                found=f"{array.shape}",
                expected=f"{shape}",
                fix=fix,
            )
        mirrors[name].write(array)
