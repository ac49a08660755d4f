"""Attention, a strip of queries at a time, so that no more of the scores than a strip's ever exists.

A strip's scores lie with keys as rows and queries as lanes. The softmax then works on whole vectors, and never across
their lanes. The backward pass computes the strip again, so the forward pass keeps nothing for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..codegen.access import Epilogue, Task, reader
from ..codegen.dsl import Index, Int, Variable, Vec, least, unravel
from ..codegen.functions import exp
from ..codegen.kernel import Kernel
from ..gemm import choice
from ..gemm.microkernel import MicroKernel, Strip
from ..gemm.panels import Operand, Panels, at
from ..ir.expr import Expr
from ..ir.layout import BLOCK, Dims, ceil_div, round_up
from ..ir.tensor import FLOAT
from ..plan.builder import Builder
from .channels import ChannelRun
from .moves import channels_of, copy_channels
from .selection import Pick, select

STRIP = 64
"""Queries at a time: the widest register tile, and deep enough for the sums that go into the keys' gradients."""
MOST_PARTS = 8
"""Of a head's gradient. Each takes the memory of the whole."""


class AttentionSizes(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_size: int
    """Of q and k."""
    value_size: int
    """Of a head of v and of the result."""

    @property
    def scores(self) -> tuple[int, int, int, int]:
        return (self.batch, self.heads, self.queries, self.keys)

    def pairs(self, causal: bool) -> int:
        """Of a query and a key that it sees, in all heads."""
        rising = min(self.queries, self.keys) * causal
        return self.batch * self.heads * (rising * (rising + 1) // 2 + (self.queries - rising) * self.keys)


class ScoreTerms(NamedTuple):
    """What becomes of q k'. Its formulas have heads of images as images, queries as channels and keys as pixels."""

    scale: float
    causal: bool = False
    mask: Expr | None = None
    """Added to the scores."""
    mask_steps: tuple[int, int] = (0, 0)
    """How many images of the mask lie between two samples, and between two heads."""
    dropout: Expr | None = None
    """The factor on each probability."""


class AttentionPasses:
    """Adds attention's passes to a program. Operands have samples as images, heads as channels and tokens as pixels."""

    def __init__(self, p: Builder, operands: Sequence[Expr], sizes: AttentionSizes, terms: ScoreTerms) -> None:
        self.p, self.sizes = p, sizes
        self._heads = sizes.heads, sizes.kv_heads, sizes.kv_heads
        self._widths = sizes.head_size, sizes.head_size, sizes.value_size
        q, k, v = map(self._whole_blocks, operands, self._widths)
        padded = sizes._replace(head_size=round_up(sizes.head_size), value_size=round_up(sizes.value_size))
        cpu, options = p.machine.processor, choice.available(p.machine)
        micro = min(options, key=lambda each: each.cycles(STRIP // each.run, each.words(STRIP), STRIP, each.strip, cpu))
        self._work = _Work(q, k, v, padded, terms, micro)

    def forward(self) -> Expr:
        p, sizes = self.p, self.sizes
        wanted = ceil_div(8 * p.machine.threads, sizes.batch * sizes.heads)
        kernel = AttentionKernel(self._work, parts=min(wanted, ceil_div(sizes.queries, STRIP)))
        return self._own_width(p.run(kernel, p.activation_type(kernel.dims)), sizes.value_size)

    def gradients(self, dy: Expr) -> list[Expr]:
        """Of q, k and v, and then of the scores, which takes a kernel of its own."""
        p, sizes, dy = self.p, self.sizes, self._whole_blocks(dy, self.sizes.value_size)
        kernel = AttentionGradient(self._work, dy, self._gradient_parts())
        results, each = p.run(kernel, p.activation_type(kernel.dims)), kernel.dims.c // kernel.parts
        first, *others = (channels_of(p, results, part * each, each) for part in range(kernel.parts))
        joined, start, gradients = sum(others, first), 0, []
        for heads, width, tokens in zip(
            self._heads, self._widths, (sizes.queries, sizes.keys, sizes.keys), strict=True
        ):
            part = self._own_width(channels_of(p, joined, start, heads * round_up(width)), width)
            picks = [Pick.run(sizes.batch), Pick.run(part.dims.pixels, 0, tokens)]
            gradients.append(select(p, part, picks, part.dims._replace(h=tokens)))
            start += heads * round_up(width)
        return [*gradients, p.run(ScoreGradient(self._work, dy), FLOAT)]

    def _gradient_parts(self) -> int:
        """Into how many tasks a head's strips are dealt. Each stages the keys anew, at about half a strip's cost."""
        sizes, threads = self.sizes, self.p.machine.threads
        strips, heads = sizes.queries / STRIP, sizes.batch * sizes.kv_heads

        def time(parts: int) -> float:
            return ceil_div(heads * parts, threads) * (min(strips, math.ceil(strips / parts)) + 0.5)

        return min(range(1, min(math.ceil(strips), MOST_PARTS) + 1), key=time) if heads < threads else 1

    def _whole_blocks(self, x: Expr, width: int) -> Expr:
        return self.p.read_often(self._spaced(self.p.read_often(x), width, width, round_up(width)))

    def _own_width(self, x: Expr, width: int) -> Expr:
        return self._spaced(x, width, round_up(width), width)

    def _spaced(self, x: Expr, width: int, old: int, new: int) -> Expr:
        """Heads of `width` channels, from one pitch to another."""
        runs = [ChannelRun(0, head * old, width, head * new) for head in range(x.dims.c // old)]
        return x if old == new else copy_channels(self.p, [x], runs, len(runs) * new)


class _Work(NamedTuple):
    """What all the kernels know. The sizes of heads are whole blocks."""

    q: Expr
    k: Expr
    v: Expr
    sizes: AttentionSizes
    terms: ScoreTerms
    micro: MicroKernel


class _Queries(NamedTuple):
    """A strip of one head's queries."""

    image: Index
    head: Index
    first: Index
    width: int
    keys: Index
    """How many the strip looks at, in whole lines."""


class _Emitter:
    """The steps that the kernels share."""

    def __init__(self, k: Task, work: _Work) -> None:
        self.k, self.work, self.sizes, self.panels = k, work, work.sizes, Panels(k, work.micro)
        self.line = self.panels.line
        self.keys = round_up(self.sizes.keys, self.line)
        self.whole, self.tail = divmod(round_up(self.sizes.queries, self.line), STRIP)
        if self.whole and self.tail == BLOCK:  # A tile one vector wide would be bound by its loads.
            self.whole, self.tail = self.whole - 1, STRIP + BLOCK
        self.widest = max(STRIP * bool(self.whole), self.tail)
        self.scores = self.panels.floats(self.keys, self.widest)

    def strips(self, image: Index, head: Index, part: Index = 0, parts: int = 1) -> Iterator[_Queries]:
        """Loop over every `parts`-th strip, so that causal parts are equally long."""

        def strip(first: Index, width: int) -> _Queries:
            keys = least(first + width, self.keys) if self.work.terms.causal else self.keys
            return _Queries(image, head, first, width, keys)

        if self.whole:
            for number in self.k.range(part, self.whole, parts):
                yield strip(number * STRIP, STRIP)
        if self.tail:
            with self.k.when(self.k.integer(part).equals(self.whole % parts)):
                yield strip(self.whole * STRIP, self.tail)

    def staged(
        self, x: Expr, image: Index, head: Index, size: int, tokens: tuple[Index, int], to: Operand, scale: float = 1
    ) -> Operand:
        """One head of a run of tokens, given as its first and its length. What lies beyond `x` is zero."""
        k, (first, count), blocks = self.k, tokens, size // BLOCK
        for line in k.range(ceil_div(size, self.line)):
            own = [k.integer(block) for block in self.blocks_of(line)]
            readers = [(reader(k, x, head * blocks + least(block, blocks - 1)), block < blocks) for block in own]

            def token(place: Index, readers: list[tuple[Callable[..., Vec], Int]] = readers) -> list[Vec]:
                inside, pixel = k.integer(place) < x.dims.pixels, least(place, x.dims.pixels - 1)
                return [(inside & used).pick(read(image, pixel) * scale, 0.0) for read, used in readers]

            for row in k.range(0, count, 2):
                self.panels.put(to, row, line, [token(first + row), token(first + row + 1)])
        return to

    def blocks_of(self, line: Index) -> list[Index]:
        return [line * self.work.micro.packing + i for i in range(self.work.micro.packing)]

    def all_keys(self, x: Expr, image: Index, head: Index, size: int, *, left: bool, right: bool) -> Operand:
        to = self.panels.operand(self.keys, size, left=left, right=right)
        return self.staged(x, image, head, size, (0, self.keys), to)

    def transposed(self, x: Operand, size: int) -> Strip:
        """Staged keys or values, for a sum over them."""
        to = self.panels.left(size, self.keys)
        self.panels.transpose(x.right, to, size // BLOCK, self.keys // self.work.micro.packing, self.work.micro.planes)
        return to

    def dot_products(self, keys: Operand, x: Expr, size: int, strip: _Queries, to: Strip, scale: float = 1) -> Operand:
        """Of each key that the strip sees with each of the strip's tokens of `x`, which are given back as staged."""
        own = self.panels.operand(strip.width, size, left=True, right=True)
        self.staged(x, strip.image, strip.head, size, (strip.first, strip.width), own, scale)
        columns, depth = self.panels.right(size, strip.width), round_up(size, self.line)
        self.panels.transpose(own.left, columns, depth // self.line, strip.width, self.work.micro.planes)
        self.panels.multiply(keys.left, columns, to, (strip.keys, depth, strip.width), self.keys)
        return own

    def by_query(self, x: Strip, size: int, strip: _Queries, factor: Callable[[Index], Vec], to: Strip) -> None:
        """Copy a product's result with queries as rows in place of lanes, times a factor for each block of queries."""
        for block in self.k.range(strip.width // BLOCK):
            by = factor(block)
            for row in self.k.range(size):
                at(x, row, block).store(at(x, row, block).load() * by)
        self.panels.transpose(x, to, strip.width // BLOCK, size)


class _Softmax:
    """The softmax of one block of a strip's queries. Making it masks their scores, and finds the highest."""

    def __init__(self, e: _Emitter, strip: _Queries, block: Index) -> None:
        k, terms, highest = e.k, e.work.terms, Variable(e.k.constant(-math.inf))
        self._e, self._strip, self._block = e, strip, block
        self._mask = self._term(terms.mask, *terms.mask_steps)
        self._dropout = self._term(terms.dropout, e.sizes.heads, 1)
        unchanged = 0 if self._mask else least(strip.first, strip.keys) if terms.causal else e.sizes.keys
        unchanged = least(unchanged, e.sizes.keys) // 4 * 4
        for start, stop, score in (0, unchanged, self._stored), (unchanged, strip.keys, self._masked):
            for key in k.range(start, stop, 4):
                a, b, c, d = (score(key + i) for i in range(4))
                highest.value = _larger(highest.value, _larger(_larger(a, b), _larger(c, d)))
        self._shift = (highest.value > -math.inf).pick(highest.value, 0.0)
        self._total = Variable(k.constant(0.0))

    def _term(self, formula: Expr | None, per_image: int, per_head: int) -> Callable[[Index], Vec] | None:
        if formula is None:
            return None
        e, strip = self._e, self._strip
        read = reader(e.k, formula, least(strip.first // BLOCK + self._block, formula.dims.blocks - 1))
        return lambda key: read(strip.image * per_image + strip.head * per_head, least(key, e.sizes.keys - 1))

    def _stored(self, key: Index) -> Vec:
        return at(self._e.scores, key, self._block).load()

    def _masked(self, key: Index) -> Vec:
        k, x = self._e.k, self._stored(key) + self._mask(key) if self._mask else self._stored(key)
        if self._e.work.terms.causal:
            x = k.lanes_below(key - self._strip.first - self._block * BLOCK).pick(k.constant(-math.inf), x)
        x = (k.integer(key) < self._e.sizes.keys).pick(x, -math.inf)
        at(self._e.scores, key, self._block).store(x)
        return x

    def dropped(self, key: Index, x: Vec) -> Vec:
        return x * self._dropout(key) if self._dropout else x

    def power(self, key: Index) -> Vec:
        """exp(score - highest), which is added to the total."""
        x = exp(self._stored(key) - self._shift)
        self._total.value += x
        return x

    def share(self) -> Vec:
        """What makes probabilities of all the powers. Their total is below 1 only if it is 0."""
        one = self._e.k.constant(1.0)
        return one / (self._total.value < 1.0).pick(one, self._total.value)

    def backward(self, changes: Strip) -> Callable[[Index], tuple[Vec, Vec]]:
        """From the gradient of the probabilities: for a key, its probability after dropout and its score's gradient."""
        mean = Variable(self._e.k.constant(0.0))
        for key in self._e.k.range(self._strip.keys):
            at(self._e.scores, key, self._block).store(x := self.power(key))
            mean.value += x * self.dropped(key, at(changes, key, self._block).load())
        share = self.share()
        centre = mean.value * share

        def gradient(key: Index) -> tuple[Vec, Vec]:
            kept = self.dropped(key, probability := self._stored(key) * share)
            return kept, kept * at(changes, key, self._block).load() - probability * centre

        return gradient


def _larger(a: Vec, b: Vec) -> Vec:
    return (b > a).pick(b, a)


@dataclass(frozen=True)
class _AttentionWork(Kernel):
    work: _Work

    @property
    def speed(self) -> float:
        return self.work.micro.speed

    def _operations(self, with_keys: int, with_values: int) -> int:
        sizes = self.work.sizes
        return 2 * sizes.pairs(self.work.terms.causal) * (with_keys * sizes.head_size + with_values * sizes.value_size)


@dataclass(frozen=True)
class AttentionKernel(_AttentionWork):
    """A task takes one of so many `parts` of a head's strips."""

    parts: int

    @property
    def dims(self) -> Dims:
        sizes = self.work.sizes
        return Dims(sizes.batch, sizes.heads * sizes.value_size, sizes.queries)

    @property
    def tasks(self) -> int:
        return self.work.sizes.batch * self.work.sizes.heads * self.parts

    @property
    def operations(self) -> int:
        return self._operations(1, 1)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        work, e = self.work, _Emitter(k, self.work)
        sizes, panels, group = work.sizes, e.panels, work.sizes.heads // work.sizes.kv_heads
        image, head, part = unravel(task, sizes.heads, self.parts)
        with k.unless_staged(task // (group * self.parts)):
            keys = e.all_keys(work.k, image, head // group, sizes.head_size, left=True, right=False)
            values = e.all_keys(work.v, image, head // group, sizes.value_size, left=False, right=True)
            by_channel = e.transposed(values, sizes.value_size)
        weights = panels.operand(e.keys, e.widest, left=False, right=True, over=e.scores)
        sums, shares = panels.floats(sizes.value_size, e.widest), k.scratch(e.widest)
        rows = panels.floats(e.widest, sizes.value_size)
        for strip in e.strips(image, head, part, self.parts):
            e.dot_products(keys, work.q, sizes.head_size, strip, e.scores, work.terms.scale)
            for line in k.range(strip.width // e.line):
                parts = [_Softmax(e, strip, block) for block in e.blocks_of(line)]
                for first in k.range(0, strip.keys, 2):
                    powers = [[part.dropped(key, part.power(key)) for part in parts] for key in (first, first + 1)]
                    panels.put(weights, first, line, powers)
                for block, softmax in zip(e.blocks_of(line), parts, strict=True):
                    (shares + block * BLOCK).store(softmax.share())
            extents = sizes.value_size, strip.keys, strip.width
            panels.multiply(by_channel, weights.right, sums, extents, sizes.value_size)
            e.by_query(sums, sizes.value_size, strip, lambda block: (shares + block * BLOCK).load(), rows)
            for block in k.range(sizes.value_size // BLOCK):
                with out.block(head * (sizes.value_size // BLOCK) + block, 0) as put:
                    for row in k.range(least(sizes.queries - strip.first, strip.width)):
                        put(image, strip.first + row, at(rows, row, block).load())


@dataclass(frozen=True)
class AttentionGradient(_AttentionWork):
    """The gradients of q, k and v side by side, as one projection makes them.

    A task takes a head of k and v, and one of so many `parts` of the queries. The parts' gradients lie side by side
    too, and are yet to be added.
    """

    dy: Expr
    parts: int

    @property
    def title(self) -> str:
        return "attention gradient"

    @property
    def dims(self) -> Dims:
        s = self.work.sizes
        channels = s.heads * s.head_size + s.kv_heads * (s.head_size + s.value_size)
        return Dims(s.batch, self.parts * channels, max(s.queries, s.keys))

    @property
    def tasks(self) -> int:
        return self.work.sizes.batch * self.work.sizes.kv_heads * self.parts

    @property
    def pieces(self) -> int:
        return self.work.sizes.batch

    @property
    def operations(self) -> int:
        return self._operations(3, 2)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        work, e = self.work, _Emitter(k, self.work)
        sizes, panels, group = work.sizes, e.panels, work.sizes.heads // work.sizes.kv_heads
        image, kv_head, part = unravel(task, sizes.kv_heads, self.parts)
        size, value_size, own = sizes.head_size, sizes.value_size, part * (self.dims.c // self.parts)
        keys = e.all_keys(work.k, image, kv_head, size, left=True, right=True)
        values = e.all_keys(work.v, image, kv_head, value_size, left=True, right=False)
        by_channel, changes = e.transposed(keys, size), panels.floats(e.keys, e.widest)
        weights = panels.operand(e.keys, e.widest, left=True, right=False, over=e.scores)
        dscores = panels.operand(e.keys, e.widest, left=True, right=True, over=changes)
        dq, sums = panels.floats(round_up(sizes.queries, e.line), size), panels.floats(size, e.widest)
        dk, dv = (self._cleared(k, panels.floats(e.keys, each), each) for each in (size, value_size))
        if self.parts > 1:
            self._cleared(k, dq, size)

        def hand_over(x: Strip, start: int, head: Index, size: int, tokens: int) -> None:
            for block in k.range(size // BLOCK):
                with out.block((own + start + head * size) // BLOCK + block, image) as put:
                    for row in k.range(self.dims.h):
                        put(
                            image, row, (k.integer(row) < tokens).pick(at(x, least(row, tokens - 1), block).load(), 0.0)
                        )

        for head in k.range(group):
            for strip in e.strips(image, kv_head * group + head, part, self.parts):
                queries = e.dot_products(keys, work.q, size, strip, e.scores, work.terms.scale)
                dy = e.dot_products(values, self.dy, value_size, strip, changes)
                for line in k.range(strip.width // e.line):
                    softmaxes = [_Softmax(e, strip, block).backward(changes) for block in e.blocks_of(line)]
                    for first in k.range(0, strip.keys, 2):
                        both = [[softmax(key) for softmax in softmaxes] for key in (first, first + 1)]
                        for which, to in enumerate((weights, dscores)):
                            panels.put(to, first, line, [[pair[which] for pair in row] for row in both])
                panels.multiply(weights.left, dy.right, dv, (strip.keys, strip.width, value_size), e.keys, resume=True)
                panels.multiply(dscores.left, queries.right, dk, (strip.keys, strip.width, size), e.keys, resume=True)
                panels.multiply(by_channel, dscores.right, sums, (size, strip.keys, strip.width), size)
                e.by_query(
                    sums, size, strip, lambda _: k.constant(work.terms.scale), Strip(at(dq, strip.first, 0), dq.pitch)
                )
            hand_over(dq, 0, kv_head * group + head, size, sizes.queries)
        hand_over(dk, sizes.heads * size, kv_head, size, sizes.keys)
        hand_over(dv, (sizes.heads + sizes.kv_heads) * size, kv_head, value_size, sizes.keys)

    @staticmethod
    def _cleared(k: Task, sums: Strip, size: int) -> Strip:
        for place in k.range(0, sums.pitch * (size // BLOCK), BLOCK):
            (sums.start + place).store(k.constant(0.0))
        return sums


@dataclass(frozen=True)
class ScoreGradient(_AttentionWork):
    """The gradient of the scores, which a mask that learns needs. It alone is as large as all the scores."""

    dy: Expr

    @property
    def title(self) -> str:
        return "score gradient"

    @property
    def dims(self) -> Dims:
        return Dims(self.tasks, self.work.sizes.queries, self.work.sizes.keys)

    @property
    def tasks(self) -> int:
        return self.work.sizes.batch * self.work.sizes.heads

    @property
    def operations(self) -> int:
        return self._operations(1, 1)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        work, e = self.work, _Emitter(k, self.work)
        sizes, (image, head) = work.sizes, unravel(task, work.sizes.heads)
        kv_head, changes = head // (sizes.heads // sizes.kv_heads), e.panels.floats(e.keys, e.widest)
        keys = e.all_keys(work.k, image, kv_head, sizes.head_size, left=True, right=False)
        values = e.all_keys(work.v, image, kv_head, sizes.value_size, left=True, right=False)
        for seen in e.strips(image, head):
            strip = seen._replace(keys=e.keys)
            e.dot_products(keys, work.q, sizes.head_size, strip, e.scores, work.terms.scale)
            e.dot_products(values, self.dy, sizes.value_size, strip, changes)
            for block in k.range(least(self.dims.blocks - strip.first // BLOCK, strip.width // BLOCK)):
                gradient = _Softmax(e, strip, block).backward(changes)
                with out.block(strip.first // BLOCK + block, 0) as put:
                    for key in k.range(sizes.keys):
                        put(task, key, gradient(key)[1])
