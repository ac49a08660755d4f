"""Recurrences: a step is lowered once, and the program repeats it over slices of tensors."""

from contextlib import AbstractContextManager
from dataclasses import replace

from ..ir.expr import Expr, load
from ..ir.tensor import Tensor
from ..plan.builder import Builder
from ..runtime.loop import Loop, slice_offset


class Scan:
    """A walk over so many `steps`, from the last to the first if `reverse`. Each step has a slice of `images` images.

    Declare what it walks `over` and its states, and then lower one step inside `with scan.step()`.
    """

    def __init__(self, p: Builder, steps: int, images: int, *, reverse: bool = False) -> None:
        self.p, self.steps, self.images, self.reverse, self.loop = p, steps, images, reverse, Loop(steps)

    def over(self, x: Expr, start: int = 0) -> Expr:
        """The slice of `x` for the present step. That of step 0 is slice `start`."""
        whole = self.p.store(x)
        self.p.pinned.add(whole.root)
        return load(self.follow(_slice(whole, self.images), start))

    def step(self) -> AbstractContextManager[None]:
        return self.p.repeating(self.loop)

    def stacked(self, x: Expr) -> Expr:
        """What a tensor that the step stored, or some channels of one, held at every step. Only this keeps them."""
        return self.p.view(self._stacked(x.data), of=self.loop.writes)

    def follow(self, view: Tensor, start: int) -> Tensor:
        """Make a view move through its parent, in which it is slice `start` at step 0."""
        self.loop.cursors[view] = range(start, start + self.steps)[:: -1 if self.reverse else 1]
        return view

    def _stacked(self, tensor: Tensor) -> Tensor:
        dims = tensor.dims._replace(n=self.steps * self.images)
        if tensor.parent and tensor not in self.loop.cursors:
            assert tensor.sliced, "only views of channels can be stacked"
            return replace(tensor, dims=dims, parent=self._stacked(tensor.parent))
        if not tensor.parent:
            assert tensor in (written.root for written in self.loop.writes), "the step does not compute it"
            tensor.parent = replace(tensor, dims=dims)
            self.p.pinned.add(tensor.parent)
            self.follow(tensor, 0)
        assert tensor.parent.dims == dims, "a state has a history instead"
        return tensor.parent


class State:
    """A float32 value that each step of a scan hands to the next. It takes two slices, unless its `history` is read."""

    def __init__(self, scan: Scan, initial: Expr) -> None:
        self._scan, self._whole = scan, scan.p.tensor(initial.dims._replace(n=2 * scan.images))
        self._first, self._last, old = (_slice(self._whole, scan.images) for _ in range(3))
        self._place_ends()
        scan.p.pinned.add(self._whole)
        scan.p.write({self._first: initial})
        self.old = load(scan.follow(old, int(scan.reverse)))
        """Inside the step, what the one before left."""

    def set(self, x: Expr) -> None:
        """Inside the step, give the new value. One that the step has already stored moves here, without a copy."""
        p, whole = self._scan.p, self._whole
        own = x.op == "load" and x.data.memory is None and any(x.data is t.root for op in p.ops for t in op.writes)
        if own and (x.data.dtype, x.data.plain) == (whole.dtype, whole.plain):
            new, x.data.parent = x.data, whole
        else:
            p.write({(new := _slice(whole, self._scan.images)): x})
        self._scan.follow(new, int(not self._scan.reverse))

    def final(self) -> Expr:
        """After the scan, what the step that ran last left."""
        return self._scan.p.view(self._last, of=[self._first, self._whole])

    def history(self) -> Expr:
        """After the scan, all its values in the order of the steps: the initial one is first, or last in reverse."""
        self._whole.dims = self._whole.dims._replace(n=(self._scan.steps + 1) * self._scan.images)
        self._place_ends()
        return self._scan.p.view(self._whole, of=[self._first, self._whole])

    def _place_ends(self) -> None:
        (self._first if self._scan.reverse else self._last).offset = int(slice_offset(self._last, self._scan.steps))


def _slice(whole: Tensor, images: int) -> Tensor:
    return replace(whole, dims=whole.dims._replace(n=images), memory=None, parent=whole, offset=0, constant=False)
