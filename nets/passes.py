"""What surrounds a pass: feeding, the clock, the arrays that users hold, the loss and callbacks."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..data import Feed
from ..kernels.plan.tuning import Tuning
from ..layers.blob import Blob
from ..layers.node import Clock
from ..layers.normalization.batch_statistics import warn_of_missing_statistics
from ..layers.sources import Fed, Source
from ..proto import caffe_pb2 as pb
from .engine.base import Engine
from .engine.completion import GradientListener
from .engine.pool import EnginePool
from .engine.runner import Runner
from .engine.sections import EngineSection
from .engine.trace import print_debug_info
from .graph.branching import Branches
from .graph.steps import Graph, Step
from .weights.parameters import Parameters

Callback = Callable[[int], object]
"""Hears the index of a layer."""

_nets: weakref.WeakSet[Passes] = weakref.WeakSet()


class Passes:
    """A base of `Net`, which provides the members declared here. Ranges are of indices into the graph's steps."""

    graph: Graph
    blobs: dict[str, Blob]
    feeds: dict[str, Feed]
    branches: Branches
    parameters: Parameters
    clock: Clock
    debug_info: bool
    phase: int
    _unchecked_statistics: bool

    def __init__(self, runner: Runner, pool: EnginePool) -> None:
        self.runner, self._pool, steps = runner, pool, self.graph.steps
        self._sources = {index: step for index, step in enumerate(steps) if isinstance(step.node, Source)}
        self._losses = {top: index for index, step in enumerate(steps) for top in step.tops if top.loss_weight}
        self._updates_statistics = any(step.node.updates_statistics for step in steps)
        self._callbacks: dict[str, list[Callback]] = {}
        self._lock = threading.RLock()
        """Passes share their memory, so threads take turns."""
        _nets.add(self)

    def reshape(self) -> None:
        """Bring the shapes of all blobs into line with those of the inputs. A pass does so by itself."""
        with self._lock:
            for step in self._sources.values():
                self._reshape_source(step)
            self.runner.reshape()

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
        for section in self.runner.sections:
            self._pool.measure(section.part)  # Planning tells `tuning` what there is to choose.
        return tuning.measure(seconds, forward_only=self.phase == pb.TEST)

    def forget_engines(self) -> None:
        """Plan again at the next pass."""
        self._pool.forget()
        for section in self.runner.sections:
            section.forget()

    def relatives(self) -> list[Passes]:
        """The nets that use the same arenas as this one, itself included."""
        return [net for net in _nets if net.parameters.value_mirrors is self.parameters.value_mirrors]

    @property
    def engines(self) -> list[Engine]:
        """Those of the sections for the present shapes, compiled if they can be."""
        self.reshape()
        return [section.load(buy=True) for section in self.runner.sections if isinstance(section, EngineSection)]

    @property
    def engine(self) -> Engine:
        """That of a net which runs in one piece."""
        (engine,) = self.engines
        return engine

    def run_forward(self, steps: range | None = None) -> float:
        """A forward pass that converts no blob unless the user holds it. Returns the weighted sum of the losses."""
        steps = self.runner.all_steps if steps is None else steps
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
                print_debug_info(self.runner, steps, backward=False)
            return self._loss(steps)

    def run_backward(
        self, accumulate: bool, listener: GradientListener | None = None, steps: range | None = None
    ) -> None:
        """A backward pass that adds to the parameters' gradients or, without `accumulate`, replaces them."""
        steps = self.runner.all_steps if steps is None else steps
        with self._lock:
            if self._callbacks:
                if not accumulate:
                    self.parameters.clear_gradients()
                for index in reversed(steps):
                    with self._calling("backward", index):
                        self._differentiate(range(index, index + 1), True)
                if listener:
                    listener.finish()
                    self.parameters.gradient_mirrors.refresh()
            else:
                self._differentiate(steps, accumulate, listener)
            if self.debug_info:
                print_debug_info(self.runner, steps, backward=True)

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
            if isinstance(step.node, Fed):
                for top, batch in zip(step.tops, self.feeds[step.node.feed_name].next(), strict=False):
                    if batch is not None:
                        self.blobs[top.name].reshape(*batch.shape)
                        self.blobs[top.name].data_mirror.write(batch)
            self._reshape_source(step)

    def _reshape_source(self, step: Step) -> None:
        shapes = [self.blobs[top.name].shape for top in step.tops]
        if isinstance(step.node, Source) and shapes != [top.shape for top in step.tops]:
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
            warn_of_missing_statistics(step.node for step in self.graph.steps)
        try:
            self.runner.forward(steps)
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
        self.runner.backward(steps, accumulate, listener.advance if listener else None)
        if listener:
            listener.finish()
        self.parameters.gradient_mirrors.refresh()


def _unlock() -> None:
    """The thread that was in a pass does not exist in a forked child."""
    for net in _nets:
        net._lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock)
