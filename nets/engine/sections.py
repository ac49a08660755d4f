"""The pieces in which a net runs. Each takes its inputs from the net's blobs, and leaves its results there."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...kernels.ir.layout import Shape
from ...layers.blob import Blob
from ...layers.mirror import Mirror, Storage
from ...layers.python import Python
from ..graph.steps import Graph
from .base import Advance, Engine, Subgraph
from .pool import EnginePool
from .reference_engine import ReferenceEngine


class Section(ABC):
    """Consecutive steps that run as one. `span` counts the net's steps without its sources."""

    def __init__(self, span: range, part: Subgraph, graph: Graph, blobs: Mapping[str, Blob], pool: EnginePool) -> None:
        self.span, self.part, self._graph, self._blobs, self._pool = span, part, graph, blobs, pool
        self.has_backward = any(any(step.wanted) for step in part.steps)
        self._shapes: list[Shape] | None = None
        """Those for which the shapes of the tops were last inferred."""

    @abstractmethod
    def reshape(self) -> None:
        """Bring the shapes of the tops into line with those of the blobs that the section reads."""

    @abstractmethod
    def forward(self) -> None: ...

    @abstractmethod
    def backward(self, accumulate: bool, advance: Advance | None) -> None: ...

    def forget(self) -> None:
        """Let go of the engine, if there is one."""
        self._shapes = None

    def _infer_shapes(self) -> None:
        for value in self.part.inputs:
            for namesake in self._graph.values[value.name]:
                namesake.shape = self._blobs[value.name].shape
        self._graph.infer_shapes(self.part.steps)


class EngineSection(Section):
    """Steps that one engine runs: whichever the pool gives for the present shapes."""

    def __init__(self, span: range, part: Subgraph, graph: Graph, blobs: Mapping[str, Blob], pool: EnginePool) -> None:
        super().__init__(span, part, graph, blobs, pool)
        self.engine: Engine | None = None
        """The one that made the last forward pass, unless the shapes have changed since."""
        self._shown = [(value, self._blobs[value.name]) for value in part.shown]
        self._clock = part.steps[0].node.clock
        self._passes = self._clock.passes

    def reshape(self) -> None:
        if self._present_shapes() != self._shapes:
            self.engine = self._shapes = None
            self._infer_shapes()
            self._fit_blobs()

    def forward(self) -> None:
        engine = self.load()
        engine.forward()
        if self.part.steps[0].node.dynamic:
            self._fit_blobs()
        for value, blob in self._shown:
            if self.part.branches.runs(value):
                if blob.shape != value.shape:  # The user has reshaped it.
                    blob.reshape(*value.shape)
                blob.data_mirror.show(engine.data(value))

    def backward(self, accumulate: bool, advance: Advance | None) -> None:
        self.reshape()
        with self.rewound_clock():
            if (engine := self.engine) is None:
                (engine := self.load()).repeat()
            for value, storage in engine.seeds.items():
                _take(self._blobs[value.name].diff_mirror, storage, stays=value in self._graph.ends)
            engine.backward(accumulate, advance)
        for value in self.part.shown_diffs:
            mirror = self._blobs[value.name].diff_mirror
            if self.part.branches.runs(value) or value in engine.seeds:
                mirror.show(engine.diff(value))
            else:
                mirror.clear()

    def load(self, *, force_compile: bool = False) -> Engine:
        """Choose the engine for a forward pass, and give it the inputs."""
        self.reshape()
        engine = self.engine = self._pool.engine(self.span, self.part, self.engine, force_compile=force_compile)
        for value, storage in engine.inputs.items():
            _take(self._blobs[value.name].data_mirror, storage, stays=value in self._graph.source_tops)
        self._passes = self._clock.passes
        return engine

    def replay_in(self, pieces: list[Section]) -> None:
        """Repeat the last forward pass in the sections that this one is cut into, for tpiece backward passes."""
        if self.engine is None or not self.has_backward or self._present_shapes() != self._shapes:
            return
        known = dict(self.engine.inputs)
        for piece in pieces:
            assert isinstance(piece, EngineSection)
            engine = piece.engine = self._pool.engine(piece.span, piece.part)
            piece._passes = self._passes
            piece._shapes = [value.shape for value in (*piece.part.inputs, *piece.part.outputs)]
            for value, storage in engine.inputs.items():
                storage.copy_from(known[value])
            with self.rewound_clock():
                engine.repeat()
            known |= {value: engine.data(value) for value in piece.part.outputs}

    def reference_copy(self) -> ReferenceEngine:
        """A reference engine, loaded with the inputs and output gradients of the last passes."""
        assert self.engine is not None
        engine = self._pool.reference(self.part)
        for ours, tpieces in ((self.engine.inputs, engine.inputs), (self.engine.seeds, engine.seeds)):
            for value, storage in ours.items():
                tpieces[value].copy_from(storage)
        return engine

    @contextmanager
    def rewound_clock(self) -> Iterator[None]:
        """Turn the clock back to this section's last forward pass, so that a repetition draws the same numbers."""
        now, self._clock.passes = self._clock.passes, self._passes
        try:
            yield
        finally:
            self._clock.passes = now

    def _present_shapes(self) -> list[Shape]:
        inputs = [self._blobs[value.name].shape for value in self.part.inputs]
        return inputs + [value.shape for value in self.part.outputs]

    def _fit_blobs(self) -> None:
        for top in (top for step in self.part.steps for top in step.tops):
            if self._blobs[top.name].shape != top.shape:
                self._blobs[top.name].reshape(*top.shape)
        self._shapes = self._present_shapes()


class PythonSection(Section):
    """One Python layer, which works on the blobs themselves."""

    def __init__(self, span: range, part: Subgraph, graph: Graph, blobs: Mapping[str, Blob], pool: EnginePool) -> None:
        super().__init__(span, part, graph, blobs, pool)
        (self.step,) = part.steps
        assert isinstance(self.step.node, Python)
        self._node = self.step.node

    def reshape(self) -> None:
        self._infer_shapes()
        self._shapes = [blob.shape for blob in self._node.bottom]

    def forward(self) -> None:
        node = self._node
        if not self.part.branches.runs(self.step):
            if self._shapes != [blob.shape for blob in node.bottom]:  # A SelectInput will compare its bottoms.
                self.reshape()
            return
        self.reshape()
        node.call("forward", node.bottom, node.top)
        for top, blob in zip(self.step.tops, node.top, strict=True):
            top.shape = blob.shape
        for blob in self.step.parameters:
            blob.data_mirror.pack()

    def backward(self, accumulate: bool, advance: Advance | None) -> None:
        step, node = self.step, self._node
        for blob in step.parameters:
            if not accumulate:
                blob.gradients.fill(0)
            blob.diff_mirror.refresh()
        if self.part.branches.runs(step):
            node.call("backward", node.top, step.wanted[: len(step.bottoms)], node.bottom)
        else:
            for bottom in node.bottom:
                bottom.diff_mirror.clear()
        for blob in step.parameters:
            blob.diff_mirror.pack()


def _take(mirror: Mirror, storage: Storage, *, stays: bool) -> None:
    """What comes from outside the net `stays` for later passes, even if layers rewrite its name in place."""
    (mirror.feed if stays else mirror.move)(storage)
