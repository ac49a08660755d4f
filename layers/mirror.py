"""Ordinary NumPy arrays that stand for an engine's storage, converted only while somebody looks."""

from __future__ import annotations

import weakref
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..common.errors import DemitasseError
from ..kernels.ir.layout import Array, Layout, Shape
from ..kernels.ir.tensor import FLOAT
from ..kernels.ops.blocking import copied_by_team
from ..kernels.runtime.capacity import gigabytes, memory_limit


class Storage(NamedTuple):
    """An engine's array, perhaps strided, and how a logical array lies in it."""

    buffer: Array
    layout: Layout

    @staticmethod
    def of(array: Array) -> Storage:
        return Storage(array, Layout(array.shape))

    def read(self, dtype: np.dtype[Any] = FLOAT) -> Array:
        """A copy in logical order."""
        array = np.empty(self.layout.shape, dtype)
        self.layout.unpack(self.buffer, array)
        return array

    def write(self, array: Array) -> None:
        if type(self.layout) is not Layout or not copied_by_team(array, self.buffer):
            self.layout.pack(array, self.buffer)

    def copy_from(self, other: Storage) -> None:
        if other.layout != self.layout:
            self.write(other.buffer if type(other.layout) is Layout else other.read(other.buffer.dtype))
        elif other.buffer is not self.buffer:
            self.buffer[...] = other.buffer.reshape(self.buffer.shape)


class Mirror:
    """The data or the diff of one blob.

    Users get views of an *owner* array. Every NumPy view keeps its owner alive, so a weak reference tells whether
    any is left. The mirror itself holds the owner only from an access until a pass has dealt with it, or while it has
    no storage and the owner is the only copy.
    """

    def __init__(self, shape: Shape, group: MirrorGroup | None = None) -> None:
        self.shape, self.dtype, self.group = shape, FLOAT, group or MirrorGroup()
        self.blank = 0.0
        """What it reads as until something is written."""
        self.refusal: str | None = None
        """Why the contents cannot be had, if they cannot."""
        self._shown: Storage | None = None
        self._fed: Storage | None = None
        """Where a pass takes the contents from. A name that layers rewrite in place shows another array."""
        self._held: Array | None = None
        self._owner: weakref.ref[Array] | None = None

    def view(self) -> Array:
        """A writable array that stays in step with the storage for as long as it, or any view of it, is referenced."""
        return self.owner().view()

    def owner(self) -> Array:
        self.check_kept()
        owner = self._live()
        if owner is None:
            if (size := prod(self.shape) * self.dtype.itemsize) > memory_limit():
                cause = f"an array of shape {self.shape} does not fit in memory"
                raise DemitasseError(cause, found=gigabytes(size), expected=f"at most {gigabytes(memory_limit())}")
            owner = self._contents(self._shown).read(self.dtype)
        self.follow(owner)
        return owner

    @property
    def buffer(self) -> Array:
        """The storage, or the plain array while there is none."""
        return self._shown.buffer if self._shown else self.view()

    def check_kept(self) -> None:
        if self.refusal:
            raise DemitasseError(self.refusal, fix="add its name to keep=, or leave keep= out")

    def read(self) -> Array:
        """A copy of the contents, which leaves no mirror behind."""
        self.check_kept()
        return self._contents(self._shown).read(self.dtype)

    def write(self, array: Array) -> None:
        """Replace the contents, leaving no mirror behind."""
        array = np.asarray(array, self.dtype).reshape(self.shape)
        if (owner := self._live()) is not None:
            owner[...] = array
        if self._fed:
            self._fed.write(array)
        elif owner is None:
            self.follow(array.copy())
        self._shown = self._fed
        self.group.version += 1

    def follow(self, array: Array) -> None:
        """Use this array as the owner from now on. It may be another mirror's too."""
        self._held, self._owner = array, weakref.ref(array)
        self.group.watched.add(weakref.ref(self))

    def bind(self, buffer: Array, layout: Layout) -> None:
        """Use this storage with what it holds, unless the user holds an array: that stays live, and is copied in."""
        self._shown = self._fed = Storage(buffer, layout)
        self.pack()

    def feed(self, storage: Storage, *, stays: bool = True) -> None:
        """Bring the contents into an engine's `storage`, and show that.

        What comes from outside the net `stays`: the storage gets what was last written, and all later writes, even if
        layers rewrite the blob in place.
        """
        if stays and storage is self._fed:
            self.pack()
            return
        storage.copy_from(self._contents((stays and self._fed) or self._shown))
        self._shown, self._fed, self._held = storage, storage if stays else self._fed, None

    def show(self, storage: Storage) -> None:
        """Present a result, also in the user's arrays."""
        self._shown, self._held = storage, None
        self.refresh()

    def share(self, other: Mirror) -> None:
        """Show what `other` does now."""
        other.check_kept()
        self.show(other._contents(other._shown))

    def clear(self) -> None:
        """Show zeros."""
        self.show(Storage.of(np.broadcast_to(np.zeros((), self.dtype), self.shape)))

    def reshape(self, shape: Shape) -> None:
        """Let go of the storage and of the user's arrays. The contents survive if their count does."""
        known = (self._shown or self._held is not None) and prod(shape) == prod(self.shape)
        contents = self._contents(self._shown).read(self.dtype) if known else None
        self.shape = shape
        self._shown = self._fed = self._held = self._owner = None
        self.group.watched.discard(weakref.ref(self))
        if contents is not None:
            self.write(contents)

    def pack(self) -> None:
        """Copy what the user may have written into the storage."""
        owner = self._live()
        if owner is not None and self._fed:
            self._fed.write(owner)
            self._held = None
            self.group.version += 1

    def refresh(self) -> None:
        """Bring the user's arrays up to date, or stop being watched if there are none."""
        owner = self._live()
        if owner is None:
            self.group.watched.discard(weakref.ref(self))
        elif self._shown:
            self._shown.layout.unpack(self._shown.buffer, owner)

    def _live(self) -> Array | None:
        return self._owner() if self._owner else None

    def _contents(self, storage: Storage | None) -> Storage:
        """The user's array is newer than any storage."""
        if (owner := self._live()) is not None:
            return Storage.of(owner)
        return storage or Storage.of(np.broadcast_to(np.array(self.blank, self.dtype), self.shape))


class MirrorGroup:
    """The mirrors of one arena. Only those that a user has touched cost any time."""

    def __init__(self) -> None:
        self.watched = set[weakref.ref[Mirror]]()
        """Weak, since each mirror refers to its group, and a cycle would keep a dropped net's arenas.

        A WeakSet would cost each step a tenth of a millisecond, even when it is empty.
        """
        self.version = 0
        """Advances whenever the storage may have been written through a mirror."""

    def pack(self) -> None:
        """Copy users' arrays into the arena. Call it before the arena is read."""
        for mirror in self._mirrors():
            mirror.pack()

    def refresh(self) -> None:
        """Copy the arena into users' arrays. Call it after the arena was written, which must follow a `pack`."""
        for mirror in self._mirrors():
            mirror.refresh()

    def _mirrors(self) -> list[Mirror]:
        return [mirror for reference in list(self.watched) if (mirror := reference())]
