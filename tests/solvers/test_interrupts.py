"""Wherever a signal's handler raises, an iteration is wholly done or wholly undone."""

import signal
import sys
from contextlib import contextmanager, suppress

import pytest
from training_files import solver_for, weights_of

SETTINGS = "display: 1 average_loss: 2 test_interval: 2 test_iter: 2 iter_size: 2"


@pytest.fixture(autouse=True)
def _interrupt_on_usr1():
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    yield
    signal.signal(signal.SIGUSR1, before)


@contextmanager
def signal_at(line, times=1):
    """Send the signal once so many lines of the solvers' code have run. Gives a list with the count of all."""
    count = [0]

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("demitasse.solvers"):
            return None
        count[0] += event == "line"
        if event == "line" and count[0] == line:
            for _ in range(times):
                signal.raise_signal(signal.SIGUSR1)
        return trace

    sys.settrace(trace)
    try:
        yield count
    finally:
        sys.settrace(None)


@pytest.mark.parametrize("times", [1, 2])
def test_a_signal_at_any_line_of_a_step(times):
    whole, parts = solver_for(SETTINGS), solver_for(SETTINGS)
    parts.step(2)
    with signal_at(None) as lines:
        parts.step(2)
    for line in sorted({*range(1, lines[0], 3), *range(lines[0] - 40, lines[0])}):
        goal = parts.iter + 2
        with pytest.raises(KeyboardInterrupt), signal_at(line, times):
            parts.step(2)
        signal.signal(signal.SIGUSR1, signal.default_int_handler)  # One raised as they were put back may leave a relay.
        parts.step(goal - parts.iter)
    whole.step(parts.iter)
    assert weights_of(parts.net) == weights_of(whole.net)
    if times == 1:
        assert parts.listener.summary() == whole.listener.summary()


def test_a_signal_in_apply_update():
    whole, parts = solver_for(), solver_for()
    for line in range(1, 400, 3):
        for solver in (whole, parts):
            solver.net.clear_param_diffs()
            solver.net.forward()
            solver.net.backward()
        whole.apply_update()
        with suppress(KeyboardInterrupt), signal_at(line, times=2):
            parts.apply_update()
        if parts.iter < whole.iter:
            parts.apply_update()
    assert weights_of(parts.net) == weights_of(whole.net)


@pytest.mark.parametrize(("times", "done"), [(1, 1), (2, 0)])
def test_only_a_second_signal_cuts_an_iteration_short(times, done):
    solver = solver_for()
    solver.add_callback(lambda: None, lambda: [signal.raise_signal(signal.SIGUSR1) for _ in range(times)])
    with pytest.raises(KeyboardInterrupt):
        solver.step(3)
    assert (solver.iter, solver.net.clock.passes) == (done, done)
    assert signal.getsignal(signal.SIGUSR1) is signal.default_int_handler
