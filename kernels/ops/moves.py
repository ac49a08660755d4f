"""Reshaping, joining and cutting tensors: as views wherever blocks line up, and as copies elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np

from ..ir.expr import Expr, load
from ..ir.layout import BLOCK, Dims, Shape, round_up
from ..ir.tensor import FLOAT, Tensor
from ..plan.builder import Builder
from .channels import ChannelCopy, ChannelRun
from .selection import Pick, select


def copy(p: Builder, x: Expr) -> Tensor:
    tensor = p.tensor(x.dims, x.dtype)
    p.write({tensor: x})
    return tensor


def _reinterpret(p: Builder, x: Expr, dims: Dims, *, plain: bool) -> Expr:
    """The memory of `x`, plain or blocked, seen with other extents."""
    tensor = p.store(x) if x.op == "load" or (not plain and x.dims.c > 1) else None
    if tensor and tensor.sliced and not plain and dims[:2] == x.dims[:2]:
        return p.view(Tensor(dims, tensor.dtype, parent=tensor, sliced=True), of=[tensor])
    if tensor is None or tensor.plain != plain or tensor.sliced:
        tensor = Tensor(x.dims, x.dtype, plain)
        p.write({tensor: x})
    p.pinned.add(tensor)
    return p.view(Tensor(dims, tensor.dtype, plain, parent=tensor), of=[tensor])


def reshape(p: Builder, x: Expr, dims: Dims) -> Expr:
    """The same elements in the same logical order."""
    if x.dims == dims:
        return x
    same_blocks = x.dims.c == dims.c or x.dims.c % BLOCK == dims.c % BLOCK == 0
    return _reinterpret(p, x, dims, plain=not (same_blocks and x.dims.pixels == dims.pixels and dims.c > 1))


def flatten(p: Builder, x: Expr) -> Expr:
    """Each image as one pixel, in the order of its blocks, unused lanes included."""
    if x.dims.pixels == 1:
        return x
    return _reinterpret(p, x, Dims(x.dims.n, round_up(x.dims.c) * x.dims.pixels), plain=False)


def unflatten(p: Builder, x: Expr, dims: Dims) -> Expr:
    """The reverse of `flatten`."""
    return x if x.dims == dims else _reinterpret(p, x, dims, plain=False)


def copy_channels(p: Builder, sources: Sequence[Expr], runs: Sequence[ChannelRun], channels: int) -> Expr:
    return p.run(ChannelCopy.over(sources, runs, channels, p.machine))


def concatenate(p: Builder, parts: Sequence[Expr]) -> Expr:
    """Join along the channels. Where the parts are whole blocks, their producers write straight into the result."""
    *starts, channels = 0, *accumulate(part.dims.c for part in parts)
    if len(parts) == 1:
        return parts[0]
    if (source := _cut_from(parts, starts)) and source.dims == parts[0].dims._replace(c=channels):
        return load(source)
    if any(start % BLOCK for start in starts) or parts[-1].dims.c == 1:
        runs = [ChannelRun(i, 0, part.dims.c, start) for i, (part, start) in enumerate(zip(parts, starts, strict=True))]
        return copy_channels(p, parts, runs, channels)
    whole, members = _members(p, parts, parts[0].dims._replace(c=channels))
    for tensor, start in zip(members, starts, strict=True):
        tensor.move_into(whole, start)
    return p.view(whole, of=members)


def _cut_from(parts: Sequence[Expr], starts: Sequence[int]) -> Tensor | None:
    """The tensor whose channels from these starts the parts already are, if there is one."""
    places = {
        (x.data.parent, x.data.offset - start * x.dims.pixels) if x.op == "load" and x.data.sliced else (None, 0)
        for x, start in zip(parts, starts, strict=True)
    }
    (parent, offset), *others = places
    return None if offset or others else parent


def stack(p: Builder, parts: Sequence[Expr]) -> Expr:
    """Join along the images. The parts' producers write straight into the result."""
    *starts, images = 0, *accumulate(part.dims.n for part in parts)
    if len(parts) == 1:
        return parts[0]
    whole, members = _members(p, parts, parts[0].dims._replace(n=images))
    for tensor, start in zip(members, starts, strict=True):
        tensor.parent, tensor.offset = whole, start * whole.image_size
    p.pinned.add(whole)
    return p.view(whole, of=members)


def _members(p: Builder, parts: Sequence[Expr], dims: Dims) -> tuple[Tensor, list[Tensor]]:
    """A tensor for the whole, and each part in one of its own that is free to move there."""
    stored = [p.store(part) for part in parts]
    whole = p.tensor(dims, stored[0].dtype if len({tensor.dtype for tensor in stored}) == 1 else FLOAT)
    members: dict[Tensor, None] = {}
    for part, tensor in zip(parts, stored, strict=True):
        taken = tensor.parent or tensor.memory is not None or tensor in p.pinned or tensor in members
        if taken or (tensor.plain, tensor.dtype) != (whole.plain, whole.dtype):
            tensor = Tensor(part.dims, whole.dtype, whole.plain)
            p.write({tensor: part})
        members[tensor] = None
    return whole, list(members)


def channels_of(p: Builder, x: Expr, start: int, count: int) -> Expr:
    """`count` channels of `x`, from `start`."""
    if count == x.dims.c:
        return x
    tensor = p.store(x)
    if start % BLOCK or (count % BLOCK and start + count < x.dims.c) or tensor.plain or count == 1:
        return copy_channels(p, [load(tensor)], [ChannelRun(0, start, count, 0)], count)
    return p.view(tensor.channels(start, count), of=[tensor])


def images_of(p: Builder, x: Expr, start: int, count: int) -> Expr:
    """`count` images of `x`, from `start`."""
    if count == x.dims.n:
        return x
    tensor = p.store(x)
    p.pinned.add(tensor.root)
    dims, offset = x.dims._replace(n=count), start * tensor.image_stride
    return p.view(replace(tensor, dims=dims, memory=None, parent=tensor, offset=offset), of=[tensor])


def crop(p: Builder, x: Expr, shape: Shape, corner: Shape, size: Shape) -> Expr:
    """The part of a blob of `shape` that has this `size` and starts at `corner`. What lies outside the blob is zero."""
    picks = [Pick.run(*extents) for extents in zip(shape, corner, size, strict=True)]
    return take(p, x, picks[:1], Pick.joined(picks[1:2]), picks[2:], Dims.of(size))


def take(p: Builder, x: Expr, images: list[Pick], channels: Pick, pixels: list[Pick], dims: Dims) -> Expr:
    """What these picks choose of `x`. Its images and its pixels may each stand for several axes."""
    to = np.flatnonzero(channels.inside)
    cuts = 1 + np.flatnonzero((np.diff(to) != 1) | (np.diff(channels.indices[to]) != 1))
    runs = [ChannelRun(0, int(channels.indices[run[0]]), len(run), int(run[0])) for run in np.split(to, cuts)]
    x = channels_of(p, x, runs[0].start, dims.c) if runs[0].length == dims.c else copy_channels(p, [x], runs, dims.c)
    return select(p, x, images + pixels, dims)


def join(p: Builder, parts: Sequence[Expr], shapes: Sequence[Shape], axis: int) -> Expr:
    """Blobs of these shapes, end to end. Beyond the channels, all from the axis on is taken for channels."""
    if axis == 0:
        return stack(p, parts)
    if axis == 1:
        return concatenate(p, parts)
    rows = prod(shapes[0][:axis])
    whole = concatenate(p, [reshape(p, part, Dims(rows, prod(part.dims) // rows)) for part in parts])
    return reshape(p, whole, Dims.of(_joined(shapes, axis)))


def cut(p: Builder, x: Expr, shapes: Sequence[Shape], axis: int) -> list[Expr]:
    """The reverse of `join`."""
    whole, parts, start = _joined(shapes, axis), [], 0
    for shape in shapes:
        corner = tuple(start * (each == axis) for each in range(len(shape)))
        parts.append(crop(p, p.read_often(x), whole, corner, shape) if axis else images_of(p, x, start, shape[0]))
        start += shape[axis]
    return parts


def _joined(shapes: Sequence[Shape], axis: int) -> Shape:
    return *shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]
