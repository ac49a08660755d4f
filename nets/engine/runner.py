"""Cutting a net into sections, and running some or all of them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Mapping
from functools import partial
from itertools import pairwise

from ...layers.blob import Blob
from ...layers.python import Python
from ...layers.sources import Source
from ..graph.branching import Branches
from ..graph.steps import Graph
from ..weights.parameters import Parameters
from .base import Advance
from .completion import complete_from, gradients_end
from .part import Part
from .pool import EnginePool
from .sections import Context, EngineSection, PythonSection, Section

MOST_CUTS = 6
"""Whoever asks for more is going layer by layer. Cutting everywhere at once spares planning the rest each time."""


class Runner:
    """Usually the whole net is one section.

    A layer whose shapes depend on the data is a section by itself. A partial pass cuts the net where it starts and
    ends. Those cuts last for as long as they are used between one forward pass from the beginning and the next.
    Ranges are of indices into the graph's steps.
    """

    def __init__(
        self,
        graph: Graph,
        blobs: Mapping[str, Blob],
        kept: Collection[str],
        branches: Branches,
        parameters: Parameters,
        pool: EnginePool,
    ) -> None:
        self.context, self._kept, self._branches = Context(graph, blobs, pool), kept, branches
        self._graph, self._blobs, self._parameters = graph, blobs, parameters
        self.all_steps = range(len(graph.steps))
        self._indices = [index for index, step in enumerate(graph.steps) if not isinstance(step.node, Source)]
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
        self._frozen = [blob for step in self._steps for blob in step.parameters if blob not in learning]
        self._cleared = 0
        """The version of the gradients at which those of the frozen parameters were last cleared."""

    def reshape(self) -> None:
        for section in self.sections:
            section.reshape()

    def forward(self, steps: range) -> None:
        span = self._span(steps)
        if span and not span.start:
            self._cut(self._fixed | self._used | {span.stop})
            self._used = set()
        for section in self._exactly(steps):
            section.forward()

    def backward(self, steps: range, accumulate: bool, advance: Advance | None = None) -> None:
        sections = self._exactly(steps)
        order = self._whole_backward if sections is self.sections else _backward_order(sections)
        if not accumulate and self._cleared != self._parameters.gradient_mirrors.version:
            for blob in self._frozen:  # No pass replaces these.
                blob.gradients.fill(0)
            self._cleared = self._parameters.gradient_mirrors.version
        if not accumulate and self._share_parameters:
            self._parameters.clear_gradients()
            accumulate = True
        for section, floor in order:
            section.backward(accumulate, advance and partial(_advance_above, advance, floor))

    def sections_of(self, steps: range) -> list[Section]:
        """Those that begin among these steps."""
        span = self._span(steps)
        return [section for section in self.sections if section.span.start in span]

    def check_forward(self, steps: range) -> None:
        """Before a pass that starts midway: see that the blobs it reads are kept.

        The tops of an earlier Split show what its bottom holds now, since in Caffe they share its memory.
        """
        splits = {
            top: step.bottoms[0] for step in self._graph.steps[: steps.start] if step.inserted for top in step.tops
        }
        for value in self._part(self._span(steps)).inputs:
            blob, whole = self._blobs[value.name], splits.get(value)
            if whole and whole is self._graph.values[whole.name][-1]:
                blob.reshape(*self._blobs[whole.name].shape)
                blob.data_mirror.share(self._blobs[whole.name].data_mirror)
            else:
                blob.data_mirror.check_kept()

    def check_backward(self, steps: range) -> None:
        for value in self._part(self._span(steps)).seeded:
            self._blobs[value.name].diff_mirror.check_kept()

    def _span(self, steps: range) -> range:
        """The same steps, counted without the sources."""
        if steps == self.all_steps:
            return self._whole
        return range(bisect_left(self._indices, steps.start), bisect_left(self._indices, steps.stop))

    def _part(self, span: range) -> Part:
        return Part.of(self._steps[span.start : span.stop], self._kept, self._branches)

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
                section.hand_over([heir for heir in sections if heir.span.start in section.span])
        self._cuts, self.sections = cuts, sections
        learning = [section.part.learning for section in sections]
        self._share_parameters = sum(map(len, learning)) > len(set().union(*learning))
        self._whole_backward = _backward_order(sections)

    def _section(self, span: range) -> Section:
        kind = PythonSection if isinstance(self._steps[span.start].node, Python) else EngineSection
        return kind(span, self._part(span), self.context)


def _backward_order(sections: list[Section]) -> list[tuple[Section, int]]:
    """Those that have a backward pass, last first, each with the offset below which later ones write gradients."""
    order = [section for section in reversed(sections) if section.has_backward]
    return list(zip(order, complete_from([gradients_end(section.part.learning) for section in order]), strict=True))


def _advance_above(advance: Advance, floor: int, offset: int) -> None:
    """The sections still to come write the gradients below `floor`."""
    advance(max(floor, offset))
