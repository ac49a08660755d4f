"""Threads that share a batch make what one thread makes."""

from pathlib import Path

import numpy as np
import pytest
from data_files import encoded, feed_for, raw_datum, write_image, write_lmdb

from demitasse.common.errors import DemitasseError
from demitasse.data import batches
from demitasse.proto import caffe_pb2 as pb

IMAGES = np.random.default_rng(0).integers(256, size=(7, 40, 44, 3), dtype=np.uint8)
CROP = "crop_size: 32 mirror: true mean_value: 99 scale: 0.1"
FOLDERS = 'image_data_param { source: "set" shuffle: true batch_size: 9 }'
RECORDS = 'source: "%s" batch_size: 9'
KINDS = {
    "jitter": ("ImageData", FOLDERS, "random_resized_crop {} color_jitter { contrast: 0.3 } random_erasing {}", ""),
    "mix": ("ImageData", FOLDERS, "shorter_side: 36 antialias: true mix { mixup: 1 cutmix: 1 }", ""),
    "masks": ("MaskData", 'image_data_param { source: "masks" batch_size: 9 }', "rotation: 9", ""),
    "raw": ("Data", "", "pad: 2", RECORDS % "raw"),
    "boxes": ("AnnotatedData", "", "", RECORDS % "boxes"),
    "no boxes": ("AnnotatedData", "", "", RECORDS % "empty"),
    "windows": ("WindowData", 'window_data_param { source: "windows" batch_size: 9 }', "", ""),
}


def annotated(image, objects):
    record = pb.AnnotatedDatum(type=0, datum=pb.Datum(data=encoded(image), encoded=True))
    for label in range(objects):
        box = record.annotation_group.add(group_label=label).annotation.add().bbox
        box.xmin, box.ymin, box.xmax, box.ymax = 0.3, 0.4, 0.6, 0.7
    return record


@pytest.fixture(autouse=True)
def _sets(in_tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_PIECE_VALUES", 20_000)  # Two samples.
    for index, image in enumerate(IMAGES):
        write_image(f"set/{index % 2}/{index}.jpg", image, "JPEG")
        write_image(f"{index}.png", image[:, :, 0] // 100)
    Path("masks").write_text("".join(f"set/{index % 2}/{index}.jpg {index}.png\n" for index in range(7)))
    Path("windows").write_text("# 0\nset/0/0.jpg\n3 40 44\n3\n1 1 0 0 25 25\n0 0 1 2 38 38\n0 0 3 3 14 14")
    write_lmdb("raw", [raw_datum(image.T, label) for label, image in enumerate(IMAGES)])
    write_lmdb("boxes", [annotated(image, 2 * (index % 5 == 0)) for index, image in enumerate(IMAGES)])
    write_lmdb("empty", [annotated(image, 0) for image in IMAGES])


def opened(name, prefetch, options="", **placement):
    kind, source, transform, data = KINDS[name]
    blocks = f"transform_param {{ {CROP} {transform} }} data_param {{ {data} prefetch: {prefetch} }}"
    return feed_for(kind, f"{source} {blocks} feed_param {{ threads: 3 {options} }}", **placement)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("options", ["", "interleave: true"])
def test_a_batch_in_pieces_is_the_whole_one(name, options, monkeypatch):
    monkeypatch.setattr("demitasse.data.feed._JOB_VALUES", 1)
    options *= name != "windows"
    whole, shared = (opened(name, prefetch, options, rank=1, ranks=2) for prefetch in (0, 2))
    for _ in range(3):
        for expected, top in zip(whole.next(), shared.next(), strict=True):
            np.testing.assert_array_equal(top, expected, strict=True)
        np.testing.assert_array_equal(shared.partners, whole.partners)
        assert shared._prefetcher._pending
        assert all(len(job._pieces) > 1 for job in shared._prefetcher._pending.values())


def test_memory_is_used_again_only_when_nothing_refers_to_it():
    feed = opened("jitter", 1)
    corner = feed.next()[0][2:, :, :3]
    expected = corner.copy()
    addresses = {feed.next()[0].ctypes.data for _ in range(12)}
    np.testing.assert_array_equal(corner, expected)
    assert len(addresses) < 8


def test_a_bad_sample_fails_its_own_batch_until_it_is_mended():
    content, feed = Path("3.png").read_bytes(), opened("masks", 2, "max_samples: 7")
    Path("3.png").write_bytes(b"")
    with pytest.raises(DemitasseError, match=r'cannot decode "3\.png"'):
        feed.next()
    assert feed.position == 0
    Path("3.png").write_bytes(content)
    np.testing.assert_equal([feed.next(), feed.next()], [(whole := opened("masks", 0)).next(), whole.next()])
