"""Writing small data sets, and opening feeds on them."""

import gzip
import io
import struct
from pathlib import Path

import lmdb
import numpy as np
from PIL import Image

from demitasse.data import open_feed
from demitasse.data.sources.leveldb import binding
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net


def write_idx(path, array):
    code = {"u1": 0x08, "i2": 0x0B, "f4": 0x0D}[array.dtype.str[1:]]
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    content = header + array.astype(array.dtype.newbyteorder(">")).tobytes()
    Path(path).write_bytes(gzip.compress(content) if str(path).endswith(".gz") else content)


def write_lmdb(path, records):
    """Each record is a Datum, or the bytes to store."""
    with lmdb.open(str(path), sync=False) as environment, environment.begin(write=True) as transaction:
        for index, record in enumerate(records):
            transaction.put(b"%05d" % index, record if isinstance(record, bytes) else record.SerializeToString())


def write_leveldb(path, records):
    with binding().DB(str(path), create_if_missing=True) as database:
        for index, record in enumerate(records):
            database.put(b"%05d" % index, record.SerializeToString())
            if index == 0:  # So that there is a table as well as a log.
                database.compact_range()


def write_hdf5(path, compression=None, **datasets):
    import h5py

    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, compression=compression)


def write_image(path, image, kind="PNG", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(encoded(image, kind, **options))


def raw_datum(image, label=0):
    channels, height, width = np.shape(image)
    return pb.Datum(channels=channels, height=height, width=width, data=np.uint8(image).tobytes(), label=label)


def encoded(image, kind="PNG", **options):
    """The file for a Pillow image, or for an array of HW or HWC (RGB) bytes."""
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(np.uint8(image))).save(file, kind, **options)
    return file.getvalue()


def feed_for(kind, settings, *, tops=("data", "label"), train=True, seed=1, **placement):
    """Write net.prototxt in the working directory, with the settings from line 2 on, and open its layer."""
    ports = " ".join(f'top: "{top}"' for top in tops)
    Path("net.prototxt").write_text(f'layer {{ name: "in" type: "{kind}" {ports}\n{settings}\n}}')
    return open_feed(read_net("net.prototxt").layer[0], train=train, seed=seed, **placement)
