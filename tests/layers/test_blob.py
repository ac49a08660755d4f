"""Blobs, and the mirrors that keep users' arrays in step with blocked storage."""

import numpy as np
import pytest

from demitasse import DemitasseError
from demitasse.kernels.ir.layout import Blocked, Layout
from demitasse.kernels.ops import blocking
from demitasse.layers.blob import Blob
from demitasse.layers.mirror import Mirror, MirrorGroup, Storage

SHAPE = (2, 3, 1, 2)
VALUES = np.arange(12, dtype=np.float32).reshape(SHAPE)


def storage():
    return Storage(np.zeros(Blocked(SHAPE).stored, np.float32), Blocked(SHAPE))


def bound():
    mirror, (buffer, layout) = Mirror(SHAPE, MirrorGroup()), storage()
    mirror.bind(buffer, layout)
    return mirror, mirror.group, buffer


def test_an_unbound_mirror_holds_the_only_copy():
    mirror = Mirror(SHAPE, group := MirrorGroup())
    mirror.view()[...] = VALUES
    group.pack()
    group.refresh()
    mirror.bind(*storage())
    assert mirror.buffer[1, 0, 0, 1, 2] == VALUES[1, 2, 0, 1]


def test_a_write_is_packed_once_and_then_forgotten():
    mirror, group, buffer = bound()
    mirror.view()[...] = VALUES
    group.pack()
    buffer *= 2
    group.refresh()
    assert not group.watched
    version = group.version
    group.pack()
    assert group.version == version
    assert np.array_equal(mirror.view(), 2 * VALUES)


def test_any_view_keeps_a_mirror_live():
    mirror, group, buffer = bound()
    part = mirror.view()[1].T
    for expected in (2, 4):
        part += 1
        version = group.version
        group.pack()
        assert group.version > version
        buffer += 1
        group.refresh()
        assert (part == expected).all()


def test_read_and_write_leave_no_mirror_but_respect_one():
    mirror, group, _ = bound()
    mirror.write(VALUES)
    assert np.array_equal(mirror.read(), VALUES)
    assert not group.watched
    held = mirror.view()
    held += 1
    assert np.array_equal(mirror.read(), VALUES + 1)
    mirror.write(-VALUES)
    assert np.array_equal(held, -VALUES)


@pytest.mark.parametrize("stays", [True, False])
@pytest.mark.parametrize("target", [storage, lambda: Storage.of(np.zeros(SHAPE, np.float32))])
def test_contents_follow_to_other_storage(stays, target):
    mirror, _, _ = bound()
    mirror.write(VALUES)
    mirror.feed(other := target(), stays=stays)
    assert np.array_equal(other.read(), VALUES)


def test_rebinding_keeps_held_arrays_live():
    mirror, group, _ = bound()
    held = mirror.view()
    held[...] = VALUES
    group.pack()
    mirror.bind(strided := np.zeros((*SHAPE, 2), np.float32)[..., 0], Layout(SHAPE))
    strided += 1
    group.refresh()
    assert np.array_equal(held, VALUES + 1)


def test_a_mirror_may_feed_one_array_and_show_another():
    mirror, fed, shown = Mirror(SHAPE), storage(), storage()
    mirror.view()[...] = VALUES
    mirror.feed(fed)
    shown.write(-VALUES)
    mirror.show(shown)
    assert np.array_equal(mirror.read(), -VALUES)
    mirror.feed(other := storage())
    assert np.array_equal(other.read(), VALUES)


def test_shapes():
    blob = Blob("x", (2, 6), MirrorGroup(), MirrorGroup())
    assert (blob.num, blob.channels, blob.height, blob.width, blob.count) == (2, 6, 1, 1, 12)
    blob.data[...] = VALUES.reshape(2, 6)
    blob.reshape(*SHAPE)
    assert np.array_equal(blob.data, VALUES)
    blob.reshape()
    assert (blob.data.shape, blob.diff.shape, blob.count) == ((), (), 1)
    with pytest.raises(DemitasseError, match="one whole number for each axis"):
        blob.reshape((1, 2))
    blob.reshape(1, 1, 1, 1, 1)
    with pytest.raises(DemitasseError, match="5 axes"):
        _ = blob.width


def test_a_large_plain_array_is_written_by_the_team(monkeypatch):
    monkeypatch.setattr(blocking, "LEAST_COPIED", 2000)
    arrays = np.random.default_rng(0).standard_normal((2, 3, 1111), np.float32)
    storage, asked = Storage.of(np.zeros((3, 1111), np.float32)), blocking._copier.cache_info().hits
    for array in (*arrays, arrays[0].astype(float), arrays[1, ::-1]):
        storage.write(array)
        np.testing.assert_array_equal(storage.buffer, array)
    assert blocking._copier.cache_info().hits > asked
