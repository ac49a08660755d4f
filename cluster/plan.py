"""How an all-reduce is cut into buckets and groups of ranks."""

from collections.abc import Sequence

from ..kernels.ir.layout import ceil_div

BUCKET_BYTES = 4 << 20
"""Large enough to make latency negligible; small enough to be still in the cache when it is summed."""
MOST_BUCKETS = 64
MOST_MEMBERS = 32
"""Each member of a group writes to every other, so larger groups would mean many small messages."""


def cut_buckets(spans: Sequence[slice], row_bytes: int) -> list[slice]:
    """Runs of rows in the order in which a backward pass completes them, from the last to the first.

    Those that leave last have little of the pass left to hide behind, so each of the last three is a quarter of the one
    before it.
    """
    size = max(ceil_div(BUCKET_BYTES, row_bytes), ceil_div(sum(s.stop - s.start for s in spans), MOST_BUCKETS))
    buckets: list[slice] = []
    for span in spans:
        start = span.start
        while start < span.stop:
            buckets.append(slice(start, min(start + ceil_div(size, 4 ** max(3 - len(buckets), 0)), span.stop)))
            start = buckets[-1].stop
    return buckets[::-1]


def group_sizes(ranks: int) -> list[int]:
    """Factors of `ranks`, one for each stage, of at most MOST_MEMBERS where there are such."""
    if ranks == 1:
        return []
    size = next((size for size in range(MOST_MEMBERS, 1, -1) if ranks % size == 0), ranks)
    return [size, *group_sizes(ranks // size)]


def groups_of(rank: int, ranks: Sequence[int]) -> list[Sequence[int]]:
    """With `ranks` laid out as a grid, the lines through `rank`."""
    index, stride, groups = ranks.index(rank), 1, []
    for size in group_sizes(len(ranks)):
        first = index - index // stride % size * stride
        groups.append(ranks[first : first + size * stride : stride])
        stride *= size
    return groups


def shard(span: slice, index: int, count: int) -> slice:
    """One of `count` nearly equal parts."""
    rows = span.stop - span.start
    return slice(span.start + rows * index // count, span.start + rows * (index + 1) // count)
