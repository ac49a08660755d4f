"""Ordinary NumPy arrays that stand for an engine's storage, converted only while somebody looks."""

from __future__ import annotations

import weakref
from typing import NamedTuple

import numpy as np

from ..kernels.layout import Array, Layout, Shape
from ..proto import DemitasseError


class Storage(NamedTuple):
    """An engine's array, perhaps strided, and how a logical array lies in it."""

    buffer: Array
    layout: Layout


class Mirror:
    """The data or the diff of one blob.

    Users get views of an *owner* array. Every NumPy view keeps its owner alive, so a weak reference tells whether
    any is left. The mirror itself holds the owner only from an access until the next `pack`, or while it has no
    storage and the owner is the only copy.
    """

    def __init__(self, shape: Shape, group: Mirrors, priority: int = 0) -> None:
        self.shape = shape
        self.group = group
        self.priority = priority
        """Where mirrors share storage, the one with the highest priority is packed last, and wins."""
        self.refusal: str | None = None
        """Why the contents cannot be had, if they cannot."""
        self._shown: Storage | None = None
        self._fed: Storage | None = None
        self._held: Array | None = None
        self._owner: weakref.ref[Array] | None = None

    def view(self) -> Array:
        """A writable array that stays in step with the storage for as long as it, or any view of it, is referenced."""
        return self._hold(self._shown).view()

    @property
    def buffer(self) -> Array:
        """The storage, or the plain array while there is none."""
        return self._shown.buffer if self._shown else self.view()

    def read(self) -> Array:
        """A copy of the contents, which leaves no mirror behind."""
        owner = self._live()
        return self._unpacked(self._shown) if owner is None else owner.copy()

    def write(self, array: Array) -> None:
        """Replace the contents, leaving no mirror behind."""
        owner = self._live() if self._fed else self._hold(None)
        if owner is not None:
            owner[...] = array.reshape(self.shape)
        if self._fed:
            self._fed.layout.pack(array, self._fed.buffer)
        if self._shown and self._shown is not self._fed:
            self._shown.layout.pack(array, self._shown.buffer)
        self.group.version += 1

    def bind(self, buffer: Array, layout: Layout, *, feed: Storage | None = None, keep: bool = False) -> None:
        """Attach storage. Arrays that the user holds stay live, and are copied into it.

        `feed` is where writes go, if not to `buffer`: a name that layers rewrite in place stands for several arrays.
        `keep` carries the contents of earlier storage over even if the user holds none.
        """
        self.unbind(keep=keep)
        self._shown = Storage(buffer, layout)
        self._fed = feed or self._shown
        if self._held is not None:
            self._fed.layout.pack(self._held, self._fed.buffer)

    def unbind(self, *, keep: bool = False) -> None:
        """Let go of the storage. What was fed to it survives if `keep` is set or the user holds an array."""
        if (keep and self._fed) or self._live() is not None:
            self._hold(self._fed)
        self._shown = self._fed = None

    def reshape(self, shape: Shape) -> None:
        """Let go of the storage and of the user's arrays. The contents survive if their count does."""
        known = self._fed is not None or self._held is not None
        contents = self.read() if known and np.prod(shape) == np.prod(self.shape) else None
        self.shape = shape
        self._shown = self._fed = self._held = self._owner = None
        self.group.watched.discard(self)
        self.group.reshaped = True
        if contents is not None:
            self.write(contents)

    def pack(self) -> bool:
        """Copy what the user may have written into the storage, and tell whether there was anything."""
        owner = self._live()
        if owner is None or self._fed is None:
            return False
        self._fed.layout.pack(owner, self._fed.buffer)
        self._held = None
        return True

    def refresh(self) -> None:
        """Bring the user's arrays up to date, or stop being watched if there are none."""
        owner = self._live()
        if owner is None:
            self.group.watched.discard(self)
        elif self._shown:
            self._shown.layout.unpack(self._shown.buffer, owner)

    def _live(self) -> Array | None:
        return self._owner() if self._owner else None

    def _hold(self, source: Storage | None) -> Array:
        owner = self._live()
        if owner is None:
            owner = self._unpacked(source)
            self._owner = weakref.ref(owner)
        self._held = owner
        self.group.watched.add(self)
        return owner

    def _unpacked(self, source: Storage | None) -> Array:
        if self.refusal:
            raise DemitasseError(self.refusal, fix="add its name to keep=, or leave keep= out")
        array = np.zeros(self.shape, np.float32)
        if source:
            source.layout.unpack(source.buffer, array)
        return array


class Mirrors:
    """The mirrors that one kind of pass reads and writes. Only those that a user has touched cost any time."""

    def __init__(self) -> None:
        self.watched: set[Mirror] = set()
        self.version = 0
        """Advances whenever the storage may have been written through a mirror."""
        self.reshaped = False

    def pack(self) -> None:
        """Call before the storage is read."""
        for mirror in sorted(self.watched, key=lambda mirror: mirror.priority):
            self.version += mirror.pack()

    def refresh(self) -> None:
        """Call after the storage was written, which must come after a `pack`."""
        for mirror in list(self.watched):
            mirror.refresh()
