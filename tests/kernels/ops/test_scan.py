"""Loops of calls over slices of tensors."""

import numpy as np
import pytest
from kernel_checks import builder, computed, normal, stored

from demitasse.kernels.ir.expr import load
from demitasse.kernels.ops.scan import Scan, State
from demitasse.kernels.plan.program import Program

IMAGES, CHANNELS = 3, 40


def decaying_sum(p, x, initial, steps, reverse=False):
    scan = Scan(p, steps, IMAGES, reverse=reverse)
    term, state = scan.over(stored(x), start=1), State(scan, stored(initial))
    with scan.step():
        halved = load(p.store(state.old * 0.5))
        state.set(halved + term)
    return scan, state, halved


def expected_history(x, initial, reverse):
    order, values = -1 if reverse else 1, [initial]
    for term in x.reshape(-1, *initial.shape)[1:][::order]:
        values.append(values[-1] * 0.5 + term)
    return np.concatenate(values[::order]), values[-1]


@pytest.mark.parametrize("checked", ["0", "1"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [0, 1, 4, 5])
def test_a_state_passes_from_step_to_step(steps, reverse, checked, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", checked)
    x, initial = normal((steps + 1) * IMAGES, CHANNELS, 1, 1), normal(IMAGES, CHANNELS, 1, 1, seed=1)
    history, final = expected_history(x, initial, reverse)
    for keeping in (False, True):
        p = builder()
        _, state, _ = decaying_sum(p, x, initial, steps, reverse)
        found = computed(p, state.final(), *([state.history()] if keeping else []))
        for tensor, expected in zip(found, [final, history], strict=False):
            np.testing.assert_array_equal(tensor.read(), expected)


def test_more_threads_than_cores_keep_to_the_order_of_the_steps():
    steps, p = 3000, builder(threads=5)
    x, initial = normal((steps + 1) * IMAGES, CHANNELS, 1, 1), normal(IMAGES, CHANNELS, 1, 1)
    scan, _, halved = decaying_sum(p, x, initial, steps)
    (found,) = computed(p, scan.stacked(halved))
    assert scan.loop.calls[0].kernel.tasks > 1
    np.testing.assert_array_equal(found.read(), expected_history(x, initial, False)[0][:-IMAGES] * 0.5)


def test_memory_does_not_grow_with_the_steps_unless_they_are_kept():
    def arena(steps):
        p = builder()
        x, initial = normal((steps + 1) * IMAGES, CHANNELS, 1, 1), normal(IMAGES, CHANNELS, 1, 1)
        return Program(p, [p.store(decaying_sum(p, x, initial, steps)[1].final())]).arena.nbytes

    assert arena(1000) == arena(10)


def test_a_loop_keeps_only_what_changes_and_is_read():
    p, (a, b, c) = builder(), (normal(IMAGES, size, 1, 1) for size in (CHANNELS, CHANNELS, 7))
    scan = Scan(p, 2, IMAGES)
    shown, feeding, unread = (State(scan, stored(each)) for each in (a, b, c))
    with scan.step():
        scale = load(p.store(stored(np.ones((1, CHANNELS, 1, 1))) * 2))
        feeding.set(feeding.old * scale)
        shown.set(shown.old + feeding.old)
        unread.set(unread.old + 1)
    (found,) = computed(p, shown.final())
    np.testing.assert_array_equal(found.read(), a + b + 2 * b)
    assert [call.kernel.dims[:2] for call in scan.loop.calls] == [(IMAGES, CHANNELS)]
