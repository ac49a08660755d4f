"""Every damaged data file gives batches or a DemitasseError."""

import gzip
import io
import itertools
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from data_files import encoded, feed_for, raw_datum, write_idx, write_image, write_lmdb
from fuzzing import LONG, fuzz

from demitasse.data import open_feed
from demitasse.proto import array_to_blob, parse_net
from demitasse.proto import caffe_pb2 as pb

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore:::PIL")]

COUNT = 4000 if LONG else 80
PIXELS = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
IMAGES = [encoded(PIXELS, kind) for kind in ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP", "TGA", "PCX")]
LISTS = ["a.png 1\nb c.png 2.5\n", 'file,x,y\r\n"a.png",1,2\r\nb c.png,3,4\r\n']
WINDOWS = "# 0\na.png\n3 5 6\n2\n1 0.9 0 1 3 4\n0 0.1 2 2 5 3\n# 1\nb c.png\n3 5 6\n1\n2 0.7 1 1 2 2\n"
LIST_LAYER = 'image_data_param { source: "file" batch_size: 2 }'


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def idx_files():
    write_idx("seed", PIXELS)
    return [content := Path("seed").read_bytes(), gzip.compress(content, mtime=0)]


def records():
    floats = pb.Datum(channels=1, height=2, width=1, float_data=[1, 2])
    datums = [raw_datum(PIXELS.T, 3), floats, *(pb.Datum(data=image, encoded=True) for image in IMAGES[:2])]
    return [datum.SerializeToString() for datum in datums]


FORMATS = {
    "idx": ("IdxData", 'idx_data_param { images: "file" batch_size: 2 }', idx_files),
    "records": ("Data", 'data_param { source: "db" batch_size: 2 }', records),
    "images": ("ImageData", 'image_data_param { source: "list" }', lambda: IMAGES),
    "lists": ("ImageData", LIST_LAYER, lambda: [*LISTS, LISTS[0].encode("utf-16"), LISTS[1].encode()]),
    "windows": (
        "WindowData",
        'window_data_param { source: "file" batch_size: 4 context_pad: 1 } transform_param { crop_size: 4 }',
        lambda: [WINDOWS, WINDOWS.encode()],
    ),
    "numpy": (
        "NumpyData",
        'numpy_data_param { source: "file" batch_size: 2 }',
        lambda: [saved(np.save, PIXELS), saved(np.savez, data=PIXELS), saved(np.savez_compressed, data=PIXELS)],
    ),
    "means": (
        "ImageData",
        'image_data_param { source: "good" } transform_param { mean_file: "file" crop_size: 4 }',
        lambda: [array_to_blob(PIXELS.transpose(2, 0, 1)[None]).SerializeToString()],
    ),
}


@pytest.fixture(autouse=True)
def _files(in_tmp_path):
    for name in ("a.png", "b c.png"):
        write_image(name, PIXELS)
    Path("list").write_text("file 0")
    Path("good").write_text(LISTS[0])


def check(feed):
    with closing(feed):
        assert all(top.dtype == np.float32 and len(top) == feed.batch_size for top in feed.next())


@pytest.mark.parametrize("name", FORMATS)
def test_damaged_files(name):
    kind, settings, seeds = FORMATS[name]

    def read(content):
        Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
        if kind == "Data":
            shutil.rmtree("db", ignore_errors=True)
            write_lmdb("db", [content])
        check(feed_for(kind, settings, tops=["data"] if name in ("idx", "numpy") else ["data", "label"]))

    assert 0 < fuzz(read, seeds(), COUNT) < COUNT


def test_damaged_database_pages():
    write_lmdb("whole", [raw_datum(np.ones((1, 9, 9)))] * 99 + [raw_datum(np.ones((1, 99, 99)))])
    whole, numbers = Path("whole/data.mdb").read_bytes(), itertools.count()
    pages = [whole[start : start + 4096] for start in range(0, len(whole), 4096)]

    def read(page):
        index = next(numbers) % len(pages)  # The seeds come in turn.
        Path("data.mdb").unlink(missing_ok=True)  # The last one may still be mapped.
        Path("data.mdb").write_bytes(b"".join([*pages[:index], page.ljust(4096, b"\0")[:4096], *pages[index + 1 :]]))
        check(
            feed_for("Data", 'data_param { source: "." batch_size: 100 prefetch: 0 } transform_param { crop_size: 2 }')
        )

    assert 0 < fuzz(read, pages, COUNT) < COUNT


def test_damaged_settings():
    text = """layer { name: "in" type: "ImageData" top: "x" top: "y"
        image_data_param { source: "good" batch_size: 2 shuffle: true rand_skip: 1 label_count: 1 }
        feed_param { max_samples: 2 epoch_size: 3 restart_epochs: true splits: 1 threads: 1 interleave: true }
        transform_param { crop_h: 3 crop_w: 4 pad: 1 max_shorter_side: 0 rotation: 5 test_views: 2 scale_value: 2
            random_resized_crop { min_area: 0.2 max_aspect: 2 attempts: 3 } color_jitter { hue: 0.1 contrast: 0.1 } }
    }"""

    def read(mutant):
        for node in parse_net(mutant).layer:
            sizes = node.image_data_param.batch_size, node.transform_param.crop_h, node.transform_param.crop_w
            slow = max(*sizes, node.transform_param.pad) in (1000, 65536, 2147483647)  # But perhaps legal.
            if node.type == "ImageData" and node.top and not slow:
                check(open_feed(node, train=len(mutant) % 2 == 0, seed=0))

    assert 0 < fuzz(read, [text], COUNT) < COUNT
