"""Arithmetic on indices, which stays in Python as long as they are known."""

from .values import Index, Int


def known(index: Index) -> int:
    """An index that must be a constant."""
    assert isinstance(index, int)
    return index


def least(a: Index, b: Index) -> Index:
    if isinstance(a, Int):
        return (a < b).pick(a, b)
    return least(b, a) if isinstance(b, Int) else min(a, b)


def most(a: Index, b: Index) -> Index:
    if isinstance(a, Int):
        return (a > b).pick(a, b)
    return most(b, a) if isinstance(b, Int) else max(a, b)


def unravel(index: Index, *sizes: int) -> list[Index]:
    """The coordinates of `index` in an array whose later axes have `sizes`: one more than there are sizes."""
    coordinates: list[Index] = []
    for size in reversed(sizes):
        coordinates.append(index % size if size > 1 else 0)
        index //= size
    return [index, *reversed(coordinates)]
