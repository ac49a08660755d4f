"""Cutting a net into sections, each of which one engine or one Python layer runs."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from itertools import pairwise

from ...layers.blob import Blob
from ...layers.python import Python
from ...layers.sources import SourceLayer
from ..graph.branching import Branches
from ..graph.steps import Graph
from .base import Subgraph
from .gradient_progress import complete_from, gradients_end
from .pool import EnginePool
from .sections import EngineSection, PythonSection, Section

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
        """Those that begin among these steps."""
        span = self._span(steps)
        return [section for section in self.sections if section.span.start in span]

    def check_forward(self, steps: range) -> None:
        """Before a pass that starts midway: see that the blobs it reads are kept.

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
        kind = PythonSection if isinstance(self._steps[span.start].node, Python) else EngineSection
        return kind(span, self._part(span), self.graph, self.blobs, self._pool)


def _backward_order(sections: list[Section]) -> list[tuple[Section, int]]:
    order = [section for section in reversed(sections) if section.has_backward]
    return list(zip(order, complete_from([gradients_end(section.part.learning) for section in order]), strict=True))
