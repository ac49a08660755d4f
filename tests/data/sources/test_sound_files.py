"""Files that are odd but sound are read, and those that we cannot read are not called damaged."""

import io
import os
import struct
import zlib
from contextlib import closing
from pathlib import Path

import h5py
import lmdb
import numpy as np
import pytest
from data_files import encoded, feed_for, raw_datum, write_hdf5, write_image, write_lmdb
from PIL import Image, features

from demitasse import DemitasseError
from demitasse.api.io import load_image
from demitasse.data import class_names
from demitasse.data.images.decoding import decode
from demitasse.proto import read_net

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PIXELS = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
# The orientation is 6, and the resolution is text where it should be a fraction.
FLAWED_EXIF = b"II*\0" + struct.pack("<IHHHIIHHI4sI", 8, 2, 0x112, 3, 1, 6, 0x11A, 2, 3, b"72", 0)


def read(content, color=True):
    return decode(content, color=color, node=None, sample="it")


def first_batch(kind, settings, **options):
    with closing(feed_for(kind, settings, **options)) as feed:
        return feed.next()


def png_with(kind, data, checksum=None):
    whole, checksum = encoded(PIXELS), checksum or zlib.crc32(kind + data)
    return whole[:33] + struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum) + whole[33:]


def jpeg_with(*segments):
    added = b"".join(bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data for marker, data in segments)
    return b"\xff\xd8" + added + encoded(PIXELS, "JPEG")[2:]


@pytest.mark.parametrize(
    "chunk",
    [
        (b"tEXt", b"k\0v", 1),
        (b"zTXt", b"k\0\0" + zlib.compress(bytes(2**21))),
        (b"iCCP", b"p\0\7junk"),
        (b"pHYs", b"\0"),
        (b"sRGB", b""),
        (b"eXIf", bytes(20)),
    ],
    ids=lambda chunk: chunk[0].decode(),
)
def test_a_flawed_chunk_does_not_matter(chunk):
    np.testing.assert_array_equal(read(png_with(*chunk)), PIXELS.transpose(2, 0, 1)[::-1])
    np.testing.assert_array_equal(np.rint(255 * load_image(io.BytesIO(png_with(*chunk)))), PIXELS)


@pytest.mark.parametrize("other", [(0xFE, b"x"), (0xE2, b"ICC_PROFILE\0"), (0xE0, b"JFIF"), (0xEE, b"Adobe")])
def test_a_photo_is_turned_whatever_else_is_flawed(other, caplog):
    turned = np.rot90(read(encoded(PIXELS, "JPEG")), -1, (1, 2))
    np.testing.assert_array_equal(read(jpeg_with((0xE1, b"Exif\0\0" + FLAWED_EXIF), other)), turned)
    assert not caplog.messages


@pytest.mark.parametrize("kind", ["AVIF", "TGA", "PCX", "SGI", "DDS"])
def test_the_other_formats_of_pillow(kind):
    if kind == "AVIF" and not ("avif" in features.modules and features.check("avif")):
        pytest.skip("this Pillow lacks AVIF")
    content = encoded(Image.new("RGB", (16, 8), (200, 100, 0)), kind)
    np.testing.assert_allclose(read(content).mean((1, 2)), [0, 100, 200], atol=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\0\0\0\x18ftypheic" + bytes(30), "the format HEIF, which is not supported"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "the format PostScript"),
        (b'<?xml version="1.0"?>\n<svg/>', "the format SVG"),
        (encoded(PIXELS)[:20], "damaged"),
        (b"some text", "no image format"),
    ],
)
def test_what_cannot_be_decoded_is_named(content, message):
    with pytest.raises(DemitasseError, match=message):
        read(content)


@pytest.mark.parametrize("typed", ["caf\xe9".encode(), "CAF\xc9".encode(), "caf\xe9".encode("cp1252")])
def test_class_folders_match_their_names_however_typed(typed):
    for name in ("cafe\u0301", "tea"):
        write_image(f"photos/{name}/0.png", PIXELS)
    settings = 'image_data_param { source: "photos" batch_size: 2 }'
    assert first_batch("ImageData", settings)[1].tolist() == [0, 1]
    assert class_names(read_net("net.prototxt").layer[0]) == ["caf\xe9", "tea"]
    Path("photos/labels.txt").write_bytes(b"tea\n" + typed)
    assert first_batch("ImageData", settings)[1].tolist() == [1, 0]


def test_free_pages_need_not_have_been_written():
    with lmdb.open("db", map_size=2**24) as database:
        for first in range(0, 40, 10):
            with database.begin(write=True) as transaction:
                for i in range(first, first + 10):
                    transaction.put(b"%05d" % i, raw_datum(np.zeros((3, 32, 32)), i).SerializeToString())
                for i in range(35, first + 10):
                    transaction.delete(b"%05d" % i)
        claimed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
    if os.path.getsize("db/data.mdb") >= claimed:
        pytest.skip("this build of LMDB has written all pages")
    assert first_batch("Data", 'data_param { source: "db" batch_size: 35 }')[1].tolist() == list(range(35))


def test_databases_of_other_kinds_are_not_called_damaged():
    with lmdb.open("named", max_dbs=1) as database:
        database.open_db(b"images")
    with pytest.raises(DemitasseError, match="named databases, which are not supported"):
        first_batch("Data", 'data_param { source: "named" batch_size: 1 }')
    for index, value in enumerate([encoded(PIXELS), b"\x0a\x02\x08\x03"]):
        write_lmdb(f"db{index}", [value])
        with pytest.raises(DemitasseError, match=f"db{index} is not a Datum"):
            first_batch("Data", f'data_param {{ source: "db{index}" batch_size: 1 }}')


def test_hdf5_files_may_differ_by_axes_of_one():
    write_hdf5("a.h5", data=np.zeros((3, 1, 2, 2)), label=np.arange(3))
    write_hdf5("b.h5", data=np.ones((2, 2, 2)), label=[[3], [4]])
    Path("list").write_text("a.h5\nb.h5")
    images, labels = first_batch("HDF5Data", 'hdf5_data_param { source: "list" batch_size: 5 }')
    assert (images.shape, labels.tolist()) == ((5, 1, 2, 2), [0, 1, 2, 3, 4])


def test_hdf5_data_that_is_open_or_needs_something_else():
    settings = 'hdf5_data_param { source: "a.h5" batch_size: 2 }'
    with h5py.File("a.h5", "w") as file:
        file["data"], file["label"] = [1, 2], h5py.ExternalLink("gone.h5", "x")
        packed = file.create_dataset("packed", (2,), "f4", compression=32015, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0,), b"12345678")
        file.flush()
        assert first_batch("HDF5Data", settings, tops=["data"])[0].tolist() == [1, 2]
    for top, message in ("label", "(?s)a link to something that is not there.*gone.h5"), ("packed", "the filter 32015"):
        with pytest.raises(DemitasseError, match=message):
            first_batch("HDF5Data", settings, tops=[top])
