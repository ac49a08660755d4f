"""Seeds for the nets and solvers that are given none."""

import operator
import random

_source: random.Random = random.SystemRandom()


def set_random_seed(seed: int) -> None:
    """Make the nets and solvers that are built from now on repeatable. Each still draws differently from the last."""
    global _source
    _source = random.Random(operator.index(seed))


def fresh_seed() -> int:
    return _source.getrandbits(63)
