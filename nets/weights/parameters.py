"""A net's parameters: one flat arena of values, and a matching one of gradients."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from ...kernels.ir.layout import Array
from ...layers.fillers import fill
from ...layers.mirror import MirrorGroup
from ...proto import caffe_pb2 as pb
from ..graph.parameter_blob import ParameterBlob
from ..graph.steps import Graph, Step


class ParameterStore:
    """Makes the blobs that a graph's layers declare, as zeros, and hands them to its steps.

    Given a `lender`, layers use the blobs of its layers of the same name; only the others get room in these arenas.
    There are no arenas until `place`.
    """

    def __init__(self, graph: Graph, lender: ParameterStore | None = None) -> None:
        self.graph = graph
        self.value_mirrors: MirrorGroup = lender.value_mirrors if lender else MirrorGroup()
        self.gradient_mirrors: MirrorGroup = lender.gradient_mirrors if lender else MirrorGroup()
        self.steps: dict[str, Step] = {}
        """Those that have parameters, by layer name. Of namesakes, which share all of theirs, the first."""
        self.blobs: list[ParameterBlob] = []
        """Those in these arenas, each once, in the order of the net."""
        self.loaded: set[ParameterBlob] = set()
        """Those whose values came from a file."""
        self._first_users: list[tuple[Step, int]] = []
        self._named: dict[str, ParameterBlob] = {}
        lent = lender.steps if lender else {}
        for step in graph.steps:  # A layer that the lender lacks may share with one that it has, even a later one.
            if step.node.name in lent:
                pairs = zip(step.node.spec.param, lent[step.node.name].parameters, strict=False)
                self._named |= {spec.name: blob for spec, blob in pairs if spec.name and spec.name not in self._named}
        for step in graph.steps:
            is_first = step.declared and step.node.name not in self.steps
            self._provide(step, lent.get(step.node.name) if is_first else None)

    def place(self, values: Array, gradients: Array) -> None:
        """Put the blobs into these arenas. No engine may have been built on earlier ones."""
        self.values, self.gradients = values, gradients
        for blob in self.blobs:
            blob.place(values, gradients)

    @property
    def version(self) -> int:
        """A number that changes whenever the values may, for all nets that share them. Derived weights follow it."""
        return self.value_mirrors.version

    def advance(self) -> None:
        self.value_mirrors.version += 1

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Surround direct work on the arenas, to keep it in step with arrays that the user holds."""
        self.value_mirrors.pack()
        self.gradient_mirrors.pack()
        try:
            yield
        finally:
            self.advance()
            self.value_mirrors.refresh()
            self.gradient_mirrors.refresh()

    def clear_gradients(self) -> None:
        self.gradient_mirrors.pack()
        for step in self.steps.values():
            for blob in step.parameters:
                blob.gradients.fill(0)
        self.gradient_mirrors.refresh()

    def fill(self, seed: int, skip: set[ParameterBlob]) -> None:
        """Run the fillers of the blobs in these arenas."""
        for blob, (step, index) in zip(self.blobs, self._first_users, strict=True):
            if blob not in skip:
                blob.data_mirror.write(fill(step.declared[index].filler, blob.shape, seed, step.node.name, index))

    def _provide(self, step: Step, lent: Step | None) -> None:
        node, count = step.node, len(step.declared)
        if len(node.spec.param) > count:
            expected = f"at most {count}, the number of its parameters"
            raise node.error(
                "too many param blocks", f"param[{count}]", found=f"{len(node.spec.param)}", expected=expected
            )
        if lent and _shapes(lent) != _shapes(step):
            raise node.error(
                "cannot share the parameters of the training net's layer of this name",
                found=f"shapes {_shapes(step)}",
                expected=f"{_shapes(lent)}",
                fix="give both nets inputs of the same channels and size, and this layer the same settings",
            )
        for index in range(count):
            spec = node.spec.param[index] if index < len(node.spec.param) else pb.ParamSpec()
            blob = lent.parameters[index] if lent else self._shared(step, index, spec) or self._new(step, index)
            if spec.name:
                self._named.setdefault(spec.name, blob)
            if not lent and index < len(node.spec.param):
                blob.adopt_multipliers(node, index)
            step.parameters.append(blob)
        if count and self.steps.setdefault(node.name, step).parameters != step.parameters:
            fix = "rename one, or share all their parameters by param names: weights go by the layer's name"
            raise node.error("another layer with parameters has this name", "name", fix=fix)
        node.blobs = list(step.parameters)

    def _shared(self, step: Step, index: int, spec: pb.ParamSpec) -> ParameterBlob | None:
        blob, declared = self._named.get(spec.name), step.declared[index]
        if blob is None:
            return None
        cause, field = f'cannot share the parameter "{spec.name}"', f"param[{index}].name"
        if blob.statistic != declared.statistic:
            raise step.node.error(f"{cause} between a statistic and a learned blob", field)
        same_count = blob.count == math.prod(declared.shape)
        if not (same_count if spec.share_mode == spec.PERMISSIVE else blob.shape == declared.shape):
            raise step.node.error(
                cause,
                field,
                found=f"shape {declared.shape}",
                expected=f'{blob.shape}, like "{blob.name}"',
                fix="set share_mode: PERMISSIVE" if same_count else None,
            )
        return blob

    def _new(self, step: Step, index: int) -> ParameterBlob:
        name, declared = step.node.name, step.declared[index]
        offset = self.blobs[-1].offset + self.blobs[-1].size if self.blobs else 0
        blob = ParameterBlob(f"{name}/{declared.name}", declared, offset, self.value_mirrors, self.gradient_mirrors)
        self.blobs.append(blob)
        self._first_users.append((step, index))
        return blob


def _shapes(step: Step) -> list[tuple[int, ...]]:
    return [parameter.shape for parameter in step.declared]
