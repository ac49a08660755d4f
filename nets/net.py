"""Building a net, and loading and saving its weights. Its bases run it: `forward` and `backward` are in pycaffe.py."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..common.files import StrPath
from ..data import Feed
from ..kernels.ir.layout import aligned_zeros
from ..layers.node import Clock
from ..layers.python import Python
from ..layers.sources import Fed, Input
from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from .arguments import Weights, as_list, read_request
from .blobs import keep_only, make_blobs
from .containers import COPY_VALUES, EDIT_THE_NET, FixedDict, FixedList, ParameterDict
from .engine.base import choose_engine
from .engine.budget import Budget, unfused_bytes
from .engine.pool import EnginePool
from .engine.runner import Runner
from .grafting import parameter_list
from .graph.branching import find_branches
from .graph.domains import read_as_indices
from .graph.gradients import choose_gradients
from .graph.parameter_blob import ParameterBlob
from .graph.steps import Step
from .graph.wiring import build_graph
from .pycaffe import PycaffeNet
from .seeds import fresh_seed
from .weights.files import load_inline_weights, load_weights, save_weights
from .weights.parameters import Parameters

_FIXED = {
    **dict.fromkeys(("blobs", "params"), COPY_VALUES),
    **dict.fromkeys(("layers", "layer_dict", "blob_loss_weights"), EDIT_THE_NET),
    **dict.fromkeys(("phase", "precision", "engine_name"), "build another Net, which may share= this one's parameters"),
}
"""The members that a net is built on, each with what to do in place of assigning to it."""


class Net(PycaffeNet):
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
        level: int | None = 0,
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
        """By the `feed_name` of their layers."""
        self._open_feeds([node for node in nodes if isinstance(node, Fed)])
        self.blobs = FixedDict(make_blobs(graph), "net.blobs", COPY_VALUES)
        self.branches = find_branches(graph)
        choose_gradients(graph, force=spec.force_backward)
        kept = self.blobs if keep is None else keep_only(self.blobs, as_list(keep), graph, spec)

        layers = [node.instance if isinstance(node, Python) else node for node in nodes]
        self.layers: list[Any] = FixedList(layers, "net.layers")
        """As in pycaffe, a Python layer appears as the user's own object."""
        self.layer_dict: dict[str, Any] = FixedDict(dict(zip(self._layer_names, layers, strict=True)), "net.layer_dict")
        loss_weights = {name: values[-1].loss_weight for name, values in graph.values.items()}
        self.blob_loss_weights = FixedDict(loss_weights, "net.blob_loss_weights")
        self.inputs = [name for node in nodes if isinstance(node, Input) for name in node.spec.top]
        unnamed = {step.tops[0] for step in graph.steps if step.tops and not step.node.spec.top}
        self.outputs = sorted(end.name for end in graph.ends if end not in unnamed)

        self.precision = precision
        self.parameters: Parameters = Parameters(graph, share.parameters if share else None, allocate=False)
        for step in graph.steps:
            step.node.blobs = parameter_list(self, step)
            step.node.in_net = True
        params = {name: step.node.blobs for name, step in self.parameters.steps.items()}
        self.params = ParameterDict(params, "net.params", "assign a list of blobs, to a layer that has parameters")
        self._budget = Budget(graph, spec, copies=1 + (self.phase == pb.TRAIN) + spare_arenas, keeps_all=keep is None)
        pool = EnginePool(self.engine_name, precision, self.parameters, self._budget)
        super().__init__(Runner(graph, self.blobs, kept, self.branches, self.parameters, pool), pool)
        self._allocate()
        self._fill_constants()
        self._initialise(weights)
        self._unchecked_statistics = share is None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self) and value is not vars(self)[name] and value != vars(self)[name]:
            raise DemitasseError(f"cannot assign to net.{name}", fix=_FIXED[name])
        super().__setattr__(name, value)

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

    def load_hdf5(self, path: StrPath) -> None:
        """The same as `copy_from`, which tells the format from the content."""
        self.copy_from(path)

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

    def parameter_bytes(self) -> int:
        """Of the parameters that it does not borrow, with their gradients and spare arenas."""
        return self._budget.copies * self.parameters.values.nbytes

    def blob_bytes(self, *, planned: bool) -> int:
        """Of blobs and their gradients: as `planned`, which takes time, or else a generous estimate."""
        parts = [section.part for section in self.runner.sections]
        return sum(map(self._pool.measure, parts)) if planned else 2 * sum(map(unfused_bytes, parts))

    def _open_feeds(self, nodes: list[Fed]) -> None:
        for index, node in enumerate(nodes):
            feed = node.open()
            node.feed_name = f"{node.name}#{index}" if node.name in self.feeds else node.name
            self.feeds[node.feed_name], node.shapes = feed, feed.shapes[: len(node.spec.top)]

    def _allocate(self) -> None:
        """A net that might not fit is planned now, so that it is refused before any data or weights are read."""
        self._budget.approve(0)
        size = sum(blob.size for blob in self.parameters.blobs)
        self.parameters.place(aligned_zeros(size), aligned_zeros(size))
        if not self._budget.allows(self.blob_bytes(planned=False)):
            self._budget.approve(self.blob_bytes(planned=True))

    def _fill_constants(self) -> None:
        """Benchmark nets fill images and labels with one fraction, which Caffe cuts off as it reads a label."""
        nodes = [step.node for step in self.graph.steps if isinstance(step.node, Fed)]
        constants = [constant for node in nodes for constant in node.constants().items()]
        indices = read_as_indices(self.graph) if constants else set()
        for name, array in constants:
            self.blobs[name].data_mirror.write(np.trunc(array) if self.graph.values[name][0] in indices else array)

    def _initialise(self, weights: Weights | None) -> None:
        """Parameters come from the file, the description, a Python layer or else a filler."""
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
