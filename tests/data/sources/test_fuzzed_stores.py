"""Every damaged HDF5 file or LevelDB database gives values, or a DemitasseError in plain words."""

import itertools
import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, raw_datum, write_hdf5, write_leveldb
from fuzzing import LONG, fuzz
from net_texts import build, linear, source

from demitasse import DemitasseError
from demitasse.data.sources.leveldb import binding

pytestmark = pytest.mark.usefixtures("in_tmp_path")

COUNT = 4000 if LONG else 100


def plainly(read):
    def checked(content):
        try:
            read(content)
        except DemitasseError as error:
            assert not re.search(r"\w+Error\b|object has no|demitasse-leveldb-", str(error))  # noqa: PT017
            raise

    return checked


def hdf5_data():
    seeds = []
    for compression in (None, "gzip"):
        write_hdf5("seed", compression, data=np.ones((4, 1, 2, 2), np.float32), label=np.arange(4))
        seeds.append(Path("seed").read_bytes())

    def read(content):
        Path("file").unlink(missing_ok=True)
        Path("file").write_bytes(content)
        with closing(feed_for("HDF5Data", 'hdf5_data_param { source: "list" batch_size: 4 }')) as feed:
            assert all(top.dtype == np.float32 and len(top) == 4 for top in feed.next())

    Path("list").write_text("file")
    return read, seeds


def hdf5_weights():
    net = build(source("x", 1, 2), linear("a", "x"), linear("b/c", "a"), engine="reference")
    net.save("ours.h5")
    blobs = {f"data/{name}/{i}": blob.data for name, own in net.params.items() for i, blob in enumerate(own)}
    write_hdf5("caffes.h5", **blobs)

    def read(content):
        Path("file").unlink(missing_ok=True)
        Path("file").write_bytes(content)
        net.copy_from("file")

    return read, [Path(name).read_bytes() for name in ("ours.h5", "caffes.h5")]


def leveldb():
    if not binding():
        pytest.skip("plyvel is not installed")
    records = [raw_datum(np.full((1, 3, 3), label), label) for label in range(6)]
    write_leveldb("whole", records)
    names = sorted(file.name for file in Path("whole").iterdir() if not file.name.startswith("LO"))
    seeds, turns = [Path("whole", name).read_bytes() for name in names], itertools.cycle(names)

    def read(content):
        shutil.rmtree("db", ignore_errors=True)
        shutil.copytree("whole", "db")
        Path("db", next(turns)).write_bytes(content)  # The seeds come in turn.
        with closing(feed_for("Data", 'data_param { source: "db" batch_size: 6 prefetch: 0 }')) as feed:
            images, labels = feed.next()
        assert (images == labels.reshape(-1, 1, 1, 1)).all()

    return read, seeds


@pytest.mark.parametrize("store", [hdf5_data, hdf5_weights, leveldb])
def test_damage_gives_plain_errors(store):
    read, seeds = store()
    assert 0 < fuzz(plainly(read), seeds, COUNT) < COUNT
