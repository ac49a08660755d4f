"""The sections in which a net runs, and cutting it into them. Each passes blobs to and from its engine."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise

from ...kernels.ir.layout import Shape
from ...layers.blob import Blob
from ...layers.python import Python
from ...layers.sources import SourceLayer
from ..graph.branching import Branches
from ..graph.steps import Graph
from .base import Advance, Engine, Subgraph
from .gradient_progress import complete_from, gradients_end
from .pool import EnginePool
from .reference_engine import ReferenceEngine


class Section(ABC):
    """Consecutive steps that run as one. `span` counts the net's steps without its sources."""

    def __init__(self, span: range, part: Subgraph, graph: Graph, blobs: Mapping[str, Blob]) -> None:
        self.span, self.part, self._graph, self._blobs = span, part, graph, blobs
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
        super().__init__(span, part, graph, blobs)
        self.engine: Engine | None = None
        """The one that made the last forward pass, unless the shapes have changed since."""
        self._shown = [(value, self._blobs[value.name]) for value in part.shown]
        self._pool, self._clock = pool, part.steps[0].node.clock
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
                self._blobs[value.name].diff_mirror.feed(storage, stays=value in self._graph.ends)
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
            self._blobs[value.name].data_mirror.feed(storage, stays=value in self._graph.source_tops)
        self._passes = self._clock.passes
        return engine

    def replay_in(self, pieces: list[Section]) -> None:
        """Repeat the last forward pass in the sections that this one is cut into, for their backward passes."""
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
        for ours, theirs in ((self.engine.inputs, engine.inputs), (self.engine.seeds, engine.seeds)):
            for value, storage in ours.items():
                theirs[value].copy_from(storage)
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

    def __init__(self, span: range, part: Subgraph, graph: Graph, blobs: Mapping[str, Blob], node: Python) -> None:
        super().__init__(span, part, graph, blobs)
        self.step, self._node = part.steps[0], node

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


MOST_CUTS = 6
"""Cuts for partial passes beyond which the net is cut after every layer, to spare planning the rest each time."""


class Partition:
    """The sections of a net. Usually the whole net is one.

    A layer whose shapes depend on the data is a section by itself. A partial pass cuts the net where it starts and
    ends. Those cuts last for as long as they are used between one forward pass from the beginning and the next.
    Ranges are of indices into the graph's steps.
    """

    def __init__(
        self, graph: Graph, blobs: Mapping[str, Blob], kept: Collection[str], branches: Branches, pool: EnginePool
    ) -> None:
        self.graph, self.blobs, self._kept, self._branches, self._pool = graph, blobs, kept, branches, pool
        self.all_steps = range(len(graph.steps))
        self._indices = [index for index, step in enumerate(graph.steps) if not isinstance(step.node, SourceLayer)]
        self._steps = [graph.steps[index] for index in self._indices]
        self._whole = range(len(self._steps))
        dynamic = [index for index, step in enumerate(self._steps) if step.node.dynamic]
        self._fixed = {0, len(self._steps), *dynamic, *(index + 1 for index in dynamic)}
        self.restart()

    def restart(self) -> None:
        """Make the sections anew, for the parameters that the steps have now."""
        self._cuts: set[int] = set()
        self._used: set[int] = set()
        self.sections: list[Section] = []
        self._cut(self._fixed)
        learning = self._part(self._whole).learning
        self.frozen = [blob for step in self._steps for blob in step.parameters if blob not in learning]
        """The parameters whose gradients no pass writes."""

    def forward_order(self, steps: range) -> list[Section]:
        """The sections of a forward pass over these steps. One from the beginning drops the cuts that lay unused."""
        span = self._span(steps)
        if span and not span.start:
            self._cut(self._fixed | self._used | {span.stop})
            self._used = set()
        return self._exactly(steps)

    def backward_order(self, steps: range) -> list[tuple[Section, int]]:
        """The sections of a backward pass, each with the offset below which later ones write gradients."""
        sections = self._exactly(steps)
        return self._whole_backward if sections is self.sections else _backward_order(sections)

    def sections_of(self, steps: range) -> list[Section]:
        """The sections that begin among these steps."""
        span = self._span(steps)
        return [section for section in self.sections if section.span.start in span]

    def check_forward(self, steps: range) -> None:
        """Refuse a pass that starts midway unless the blobs that it reads are kept.

        The tops of an earlier Split show what its bottom holds now, since in Caffe they share its memory.
        """
        splits = {
            top: step.bottoms[0] for step in self.graph.steps[: steps.start] if step.inserted for top in step.tops
        }
        for value in self._part(self._span(steps)).inputs:
            blob, whole = self.blobs[value.name], splits.get(value)
            if whole and whole is self.graph.values[whole.name][-1]:
                blob.reshape(*self.blobs[whole.name].shape)
                blob.data_mirror.share(self.blobs[whole.name].data_mirror)
            else:
                blob.data_mirror.check_kept()

    def check_backward(self, steps: range) -> None:
        for value in self._part(self._span(steps)).seeded:
            self.blobs[value.name].diff_mirror.check_kept()

    def _span(self, steps: range) -> range:
        """The same steps, counted without the sources."""
        if steps == self.all_steps:
            return self._whole
        return range(bisect_left(self._indices, steps.start), bisect_left(self._indices, steps.stop))

    def _part(self, span: range) -> Subgraph:
        return Subgraph.of(self._steps[span.start : span.stop], self._kept, self._branches)

    def _exactly(self, steps: range) -> list[Section]:
        """The sections for these steps and no others."""
        span = self._span(steps)
        if span == self._whole:
            return self.sections
        if not span:
            return []
        self._used |= {span.start, span.stop}
        self._cut(self._cuts | self._used)
        return self.sections_of(steps)

    def _cut(self, cuts: set[int]) -> None:
        if len(cuts) > len(self._fixed) + MOST_CUTS:
            cuts = set(range(len(self._steps) + 1))
        if cuts == self._cuts:
            return
        old = {section.span: section for section in self.sections}
        spans = [range(start, stop) for start, stop in pairwise(sorted(cuts))]
        sections = [old.pop(span) if span in old else self._section(span) for span in spans]
        for section in old.values():
            if isinstance(section, EngineSection) and cuts.issuperset((section.span.start, section.span.stop)):
                section.replay_in([piece for piece in sections if piece.span.start in section.span])
        self._cuts, self.sections = cuts, sections
        learning = [section.part.learning for section in sections]
        self.shares_parameters = sum(map(len, learning)) > len(set().union(*learning))
        self._whole_backward = _backward_order(sections)

    def _section(self, span: range) -> Section:
        if isinstance(node := self._steps[span.start].node, Python):
            return PythonSection(span, self._part(span), self.graph, self.blobs, node)
        return EngineSection(span, self._part(span), self.graph, self.blobs, self._pool)


def _backward_order(sections: list[Section]) -> list[tuple[Section, int]]:
    order = [section for section in reversed(sections) if section.has_backward]
    return list(zip(order, complete_from([gradients_end(section.part.learning) for section in order]), strict=True))
