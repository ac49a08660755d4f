"""Reshaping, joining and cutting tensors: as views wherever blocks line up, and as copies elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from .builder import Builder
from .channels import ChannelCopy, Run
from .expr import Expr, load
from .layout import BLOCK, Dims, round_up
from .tensor import FLOAT, Tensor


def copy(p: Builder, x: Expr, *, plain: bool = False) -> Tensor:
    tensor = p.tensor(x.dims, plain=plain)
    p.write({tensor: x})
    return tensor


def _reinterpret(p: Builder, x: Expr, dims: Dims, *, plain: bool) -> Expr:
    """The memory of `x`, plain or blocked, seen with other extents."""
    tensor = p.store(x) if x.op == "load" or (not plain and x.dims.c > 1) else None
    if tensor is None or tensor.plain != plain or tensor.sliced or tensor.dtype != FLOAT:
        tensor = Tensor(x.dims, plain=plain)
        p.write({tensor: x})
    p.pinned.add(tensor)
    return p.view(Tensor(dims, plain=plain, parent=tensor), of=[tensor])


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


def copy_channels(p: Builder, sources: Sequence[Expr], runs: Sequence[Run], channels: int) -> Expr:
    return p.run(ChannelCopy.over(sources, runs, channels, p.machine))


def concatenate(p: Builder, parts: Sequence[Expr]) -> Expr:
    """Join along the channels. Where the parts are whole blocks, their producers write straight into the result."""
    *starts, channels = 0, *accumulate(part.dims.c for part in parts)
    if len(parts) == 1:
        return parts[0]
    if any(start % BLOCK for start in starts) or parts[-1].dims.c == 1:
        runs = [Run(i, 0, part.dims.c, start) for i, (part, start) in enumerate(zip(parts, starts, strict=True))]
        return copy_channels(p, parts, runs, channels)
    whole, members = Tensor(parts[0].dims._replace(c=channels)), []
    for part, start in zip(parts, starts, strict=True):
        tensor = p.store(part)
        if tensor.parent or tensor.memory is not None or tensor.plain or tensor in p.pinned:
            tensor = copy(p, part)
        tensor.move_into(whole, start)
        members.append(tensor)
    return p.view(whole, of=members)


def channels_of(p: Builder, x: Expr, start: int, count: int) -> Expr:
    """`count` channels of `x`, from `start`."""
    tensor = p.store(x)
    if start % BLOCK or (count % BLOCK and start + count < x.dims.c) or tensor.plain or count == 1:
        return copy_channels(p, [load(tensor)], [Run(0, start, count, 0)], count)
    return p.view(tensor.channels(start, count), of=[tensor])
