"""A net that runs, with pycaffe's interface."""

from __future__ import annotations

import copy
import os
import secrets
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..data import Feed
from ..kernels.layout import Array
from ..layers.blob import Blob
from ..layers.mirror import Mirror, Mirrors
from ..layers.node import Clock
from ..layers.sources import Fed, Input, Source
from ..proto import DemitasseError, did_you_mean, locate, notice, read_net, upgrade_net, write_binary
from ..proto import caffe_pb2 as pb
from ..proto.files import StrPath
from . import zoo
from .completion import GradientListener
from .engine import Engine, choose_engine, engine_class
from .gradients import choose_gradients
from .parameters import Parameters
from .weights import load_inline_weights, load_weights, to_message
from .wiring import build_graph


class Net:
    """The layers of a description that belong to one phase, with their blobs and parameters.

    `source` is a .prototxt file, the name of a net in the zoo, or a NetParameter. pycaffe's older order,
    `Net(source, weights, phase)`, works too. `level` replaces the description's own, and `stages` add to its.

    `keep` names the blobs that must be readable beside inputs, outputs and losses, which leaves the engine free to
    fuse the others away; by default all are. `engine` is "kernels" or "reference". `seed` fixes the initial weights,
    the order of the data and every random draw. Layers use the parameters of their namesakes in the net `share`.
    """

    def __init__(
        self,
        source: StrPath | pb.NetParameter,
        phase: int | StrPath,
        weights: StrPath | int | None = None,
        *,
        level: int = 0,
        stages: Iterable[str] | None = None,
        keep: Iterable[str] | None = None,
        engine: str | None = None,
        seed: int | None = None,
        share: Net | None = None,
    ) -> None:
        if isinstance(weights, int):
            phase, weights = weights, phase
        if not isinstance(phase, int) or phase not in (pb.TRAIN, pb.TEST) or isinstance(weights, int):
            raise DemitasseError(
                "a net needs one phase", found=repr(phase), expected="demitasse.TRAIN or demitasse.TEST"
            )
        spec = _read(source)
        spec.state.phase, spec.state.level = pb.TRAIN if phase == pb.TRAIN else pb.TEST, level
        spec.state.stage.extend(_names(stages))
        self.name, self.phase, self.engine_name = spec.name, phase, choose_engine(engine)
        self.clock = Clock(secrets.randbits(63) if seed is None else seed)
        self.graph = graph = build_graph(spec, self.clock)
        self.layers = [step.node for step in graph.steps]
        self.layer_dict = {node.name: node for node in self.layers}
        self.feeds: dict[str, Feed] = {}
        self._open_feeds()
        graph.infer_shapes()
        choose_gradients(graph, force=spec.force_backward)

        self._data, self._diffs = Mirrors(), Mirrors()
        self.blobs = {
            name: Blob(name, values[0].shape, self._data, self._diffs, position)
            for position, (name, values) in enumerate(graph.values.items())
        }
        self.blob_loss_weights = {name: values[-1].loss_weight for name, values in graph.values.items()}
        self.inputs = [name for node in self.layers if isinstance(node, Input) for name in node.spec.top]
        unnamed = {step.tops[0] for step in graph.steps if step.tops and not step.node.spec.top}
        self.outputs = sorted(end.name for end in graph.ends if end not in unnamed)
        self._kept = self.blobs if keep is None else self._keep_only(_names(keep), spec)
        self._seed_losses()
        constants = {name: value for node in self._fed for name, value in node.constants().items()}
        _assign({name: self.blobs[name].data_mirror for name in constants}, constants, "input")
        self._constants = set(constants)
        self._engine: Engine | None = None
        self._updates_statistics = any(node.updates_statistics for node in self.layers)

        self.parameters: Parameters = Parameters(graph, share.parameters if share else None)
        self.params = {name: step.node.blobs for name, step in self.parameters.steps.items()}
        loaded = load_inline_weights(self.parameters, graph)
        if weights is not None:
            loaded |= load_weights(self.parameters, weights)
        self.parameters.fill(self.clock.seed, skip=loaded)

    def forward(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> dict[str, Array]:
        """Set any `inputs`, run the net, and return the data of its outputs and of `blobs`.

        The arrays are live, as in Caffe: the next pass overwrites them.
        """
        shown = self._find([*self.outputs, *_names(blobs)])
        _assign({name: self.blobs[name].data_mirror for name in self.inputs}, inputs, "input")
        self.run_forward()
        return {blob.name: blob.data for blob in shown}

    def backward(self, diffs: Iterable[str] | None = None, **top_diffs: ArrayLike) -> dict[str, Array]:
        """Set the diffs of any outputs, run the net backward, and return the diffs of its inputs and of `diffs`.

        The diffs of parameters add up from call to call; all others are replaced.
        """
        shown = self._find([*self.inputs, *_names(diffs)])
        _assign({name: self.blobs[name].diff_mirror for name in self.outputs}, top_diffs, "output")
        self.run_backward(accumulate=True)
        return {blob.name: blob.diff for blob in shown}

    def reshape(self) -> None:
        """Bring the shapes of all blobs into line with those of the inputs. A pass does so by itself."""
        if not self._data.reshaped:
            return
        for node in self.layers:
            if isinstance(node, Source):
                node.shapes = [self.blobs[name].shape for name in node.spec.top]
        self.graph.infer_shapes()
        self._engine = None
        ends = {end.name for end in self.graph.ends}
        for name, blob in self.blobs.items():
            blob.data_mirror.unbind(keep=name in self.inputs or name in self._constants)
            blob.diff_mirror.unbind(keep=name in ends)
            blob.reshape(*self.graph.values[name][0].shape)
        self._seed_losses()
        self._data.reshaped = False

    def clear_param_diffs(self) -> None:
        """Set the diff of every parameter to zero."""
        self.parameters.clear_gradients()

    def copy_from(self, path: StrPath) -> None:
        """Load a .caffemodel into the layers that it names. If it is refused, nothing changes."""
        load_weights(self.parameters, path)

    def save(self, path: StrPath, *, diffs: bool = False) -> None:
        """Write a .caffemodel, with the parameters' gradients too if `diffs`."""
        write_binary(path, to_message(self.graph, self.name, diffs=diffs))

    def close(self) -> None:
        """Stop prefetching and release the data sources now, rather than when the net is dropped."""
        for feed in self.feeds.values():
            feed.close()

    @property
    def engine(self) -> Engine:
        """The engine for the current shapes, built on first use."""
        self.reshape()
        if self._engine is None:
            self._engine = engine_class(self.engine_name)(self.graph, self.parameters, self._kept)
        return self._engine

    def run_forward(self) -> float:
        """A forward pass that converts no blob unless the user holds it. Returns the weighted sum of the losses."""
        batches: list[tuple[Blob, Array]] = []
        for node, feed in zip(self._fed, self.feeds.values(), strict=True):
            pairs = zip(node.spec.top, feed.next(), strict=False)
            batches += [(self.blobs[name], batch) for name, batch in pairs if batch is not None]
        for blob, batch in batches:
            if blob.shape != batch.shape:
                blob.reshape(*batch.shape)
        engine = self.engine
        self._data.pack()
        for blob, batch in batches:
            blob.data_mirror.write(batch)
        self.parameters.value_mirrors.pack()
        if self._updates_statistics:
            self.parameters.advance()  # Beforehand, so that weights derived in this pass serve the backward one too.
        self.clock.passes += 1
        engine.forward()
        self._data.refresh()
        self.parameters.value_mirrors.refresh()
        losses = self.graph.losses
        return sum((loss.loss_weight * float(self.blobs[loss.name].data_mirror.read().sum()) for loss in losses), 0.0)

    def run_backward(self, accumulate: bool, listener: GradientListener | None = None) -> None:
        """A backward pass that adds to the parameters' gradients or, without `accumulate`, replaces them."""
        engine = self.engine
        groups = self._diffs, self.parameters.gradient_mirrors, self.parameters.value_mirrors
        for group in groups:
            group.pack()
        engine.backward(accumulate, listener)
        if listener:
            listener.finish()
        for group in groups[:2]:
            group.refresh()

    def _open_feeds(self) -> None:
        self._fed = [node for node in self.layers if isinstance(node, Fed)]
        for node in self._fed:
            if node.name in self.feeds:
                raise node.error("another data layer has this name", "name", fix="rename one of them")
            feed = node.open()
            self.feeds[node.name], node.shapes = feed, feed.shapes[: len(node.spec.top)]

    def _keep_only(self, names: list[str], spec: pb.NetParameter) -> dict[str, Blob]:
        """Drop all blobs but these, the sources' and the ends. A name from another phase is no mistake."""
        _check_names(names, {*self.blobs, *(top for layer in spec.layer for top in layer.top)}, "blob")
        kept = {*names, *(end.name for end in self.graph.ends)}
        for node in self.layers:
            if isinstance(node, Source) or node.is_loss:
                kept.update(node.spec.top)
            kept.update(top for top, weight in zip(node.spec.top, node.spec.loss_weight, strict=False) if weight)
        for name in self.blobs.keys() - kept:
            self.blobs[name].drop()
        return {name: blob for name, blob in self.blobs.items() if name in kept}

    def _seed_losses(self) -> None:
        for loss in self.graph.losses:
            self.blobs[loss.name].diff_mirror.write(np.full(loss.shape, loss.loss_weight, np.float32))

    def _find(self, names: list[str]) -> list[Blob]:
        _check_names(names, self.blobs, "blob")
        return [self.blobs[name] for name in names]


def _read(source: StrPath | pb.NetParameter) -> pb.NetParameter:
    if isinstance(source, pb.NetParameter):
        spec = copy.deepcopy(source)
        upgrade_net(spec)
    else:
        spec = read_net(source if os.path.isfile(source) else zoo.find(os.fspath(source)) or source)
    if spec.debug_info:
        notice(locate("debug_info has no effect", at=spec, field="debug_info"))
    return spec


def _names(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _check_names(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            guess = did_you_mean(name, known)
            raise DemitasseError(
                f'the net has no {kind} named "{name}"',
                expected=f"one of {', '.join(sorted(known))}" if 0 < len(known) <= 12 else None,
                fix=guess and f'did you mean "{guess}"?',
            )


def _assign(mirrors: Mapping[str, Mirror], arrays: Mapping[str, ArrayLike], kind: str) -> None:
    """Copy arrays into the mirrors of their names. Their shapes may differ only by axes of one."""
    _check_names(arrays, mirrors, kind)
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
        mirrors[name].view()[...] = array.reshape(shape)
