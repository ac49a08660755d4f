"""Keeping signal handlers, and so KeyboardInterrupt, out of the middle of an iteration.

Masking the signals would not do: any other thread may receive one, and Python then runs its handler in the main thread.
"""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

_SIGNALS = [signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "ALRM", "USR1", "USR2", "XCPU")]
"""Those that ask a program to stop. Looking at all sixty would add 0.1 ms to each call of `step`."""


class Interrupts:
    """Defers the program's signal handlers until `deliver` is called.

    A signal that comes a second time does not wait, so that a pass which hangs can be ended. While `atomic` is set,
    even that one does.
    """

    def __init__(self) -> None:
        self.atomic = False
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._pending: list[int] = []
        self._process: int | None = os.getpid()
        """The process that defers signals: not a forked worker, and none once the handlers are being put back."""

    def deliver(self, frame: FrameType | None = None) -> None:
        """Run the handlers of the signals so far. If one raises, `atomic` stays set for whoever cleans up."""
        before, self.atomic = self.atomic, True
        while self._pending:
            number = self._pending.pop(0)
            self._handlers[number](number, frame)
        self.atomic = before

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._process != os.getpid():
            self._handlers[number](number, frame)
            return
        self._pending.append(number)
        if self._pending.count(number) > 1 and not self.atomic:
            self.deliver(frame)

    def _install(self) -> None:
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)):
                self._handlers[number] = handler
                signal.signal(number, self._receive)

    def _remove(self) -> None:
        self._process = None
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._receive:  # Else a callback has set one of its own.
                signal.signal(number, handler)


def run_uninterrupted(action: Callable[[Interrupts], object], *, atomic: bool = False) -> None:
    """Run an action with signals deferred, and then deliver those that are still waiting.

    It is no context manager, since a handler may raise as `__exit__` begins, and so skip it.
    """
    interrupts = Interrupts()
    interrupts.atomic = atomic
    try:
        try:
            if threading.current_thread() is threading.main_thread():  # No other runs handlers.
                interrupts._install()
            action(interrupts)
        finally:
            interrupts.atomic = True  # So does a handler that raises just before this. Nothing stops the removal.
    finally:
        interrupts._remove()
        interrupts.deliver()
