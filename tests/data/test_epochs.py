"""feed_param, sweeps over a whole set, and resuming every kind of feed."""

import gc
import multiprocessing
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from data_files import encoded, feed_for, raw_datum, write_hdf5, write_image, write_leveldb, write_lmdb

from demitasse.common.errors import DemitasseError
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")

IMAGES = np.random.default_rng(0).integers(256, size=(7, 9, 10, 3), dtype=np.uint8)
AUGMENTED = """transform_param { crop_size: 6 pad: 1 mirror: true rotation: 9 shorter_side: 7 max_shorter_side: 9
    random_resized_crop { attempts: 1 } color_jitter { brightness: 0.2 hue: 0.1 } }"""
KINDS = {
    "raw": ("Data", 'data_param { source: "raw" shuffle: true rand_skip: 3 BATCH } transform_param { pad: 2 }'),
    "leveldb": ("Data", 'data_param { source: "level" shuffle: true BATCH }' + AUGMENTED),
    "folders": ("ImageData", 'image_data_param { source: "set" shuffle: true BATCH }' + AUGMENTED),
    "hdf5": ("HDF5Data", 'hdf5_data_param { source: "files" shuffle: true BATCH }'),
    "windows": ("WindowData", 'window_data_param { source: "windows" BATCH } transform_param { crop_size: 4 }'),
}


def numbers(options="", batch=2, source="", more="", **keywords):
    np.save("x.npy", np.arange(7))
    settings = f'numpy_data_param {{ source: "x.npy" batch_size: {batch} {source} }} feed_param {{ {options} }} {more}'
    return feed_for("NumpyData", settings, tops=["x"], **keywords)


def take(feed, steps):
    return [feed.next()[0].astype(int).tolist() for _ in range(steps)]


@pytest.fixture(params=KINDS)
def open_kind(request, in_tmp_path):
    write_lmdb("raw", [raw_datum(image.T, label) for label, image in enumerate(IMAGES)])
    write_leveldb("level", [pb.Datum(data=encoded(image), encoded=True) for image in IMAGES])
    for index, image in enumerate(IMAGES):
        write_image(f"set/{index % 2}/{index}.png", image)
    for index in range(3):
        write_hdf5(f"{index}.h5", "gzip", data=IMAGES[index::3], label=np.arange(7)[index::3])
    Path("files").write_text("0.h5 1.h5 2.h5")
    Path("windows").write_text("# 0\nset/0/0.png\n3 9 10\n3\n1 1 0 0 5 5\n0 0 1 2 8 8\n0 0 3 3 4 4")
    kind, settings = KINDS[request.param]
    return lambda threads=0, **keywords: feed_for(
        kind, settings.replace("BATCH", "batch_size: 4") + f"feed_param {{ threads: {threads} }}", **keywords
    )


def test_seed_and_position_resume_any_feed_with_any_number_of_threads(open_kind):
    first = open_kind(threads=1, seed=5)
    batches = [first.next() for _ in range(9)]
    second = open_kind(threads=3, seed=6)
    assert not np.array_equal(second.next()[0], batches[0][0])
    second.seed, second.position = 5, 3 * 4
    np.testing.assert_equal([second.next() for _ in range(6)], batches[3:])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_any_feed_goes_on_in_both_processes_after_a_fork(open_kind):
    def go_on():
        np.testing.assert_equal([feed.next() for _ in range(8)], batches[1:])

    other, feed = open_kind(), open_kind(threads=2)
    batches = [other.next() for _ in range(9)]
    feed.next()
    child = multiprocessing.get_context("fork").Process(target=go_on, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    go_on()


def test_memory_is_flat_over_many_epochs():
    feed, sizes = numbers(batch=5, source="shuffle: true", more="data_param { prefetch: 1 }"), []
    tracemalloc.start()
    try:
        for _ in range(2):
            take(feed, 1000)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000  # A job in flight; keeping one small array a step would take 130,000.


@pytest.mark.parametrize("options", ["", "interleave: true restart_epochs: true"])
@pytest.mark.parametrize(("batch", "ranks"), [(1, 1), (2, 1), (7, 1), (9, 2), (2, 3), (3, 2)])
def test_a_sweep_gives_each_sample_once_and_leaves_no_trace(options, batch, ranks):
    feed, twin = (numbers(options, batch, "shuffle: true") for _ in range(2))
    seen, steps = [], set()
    assert take(feed, 1) == take(twin, 1)
    for rank in range(ranks):
        with feed.sweep(rank, ranks) as counts:
            batches = take(feed, np.count_nonzero(counts))
        assert [len(each) for each in batches] == [count for count in counts if count]
        seen += [number for each in batches for number in each]
        steps.add(len(counts))
    assert (sorted(seen), len(steps)) == (list(range(7)), 1)
    assert take(feed, 5) == take(twin, 5)


def test_interleaved_ranks_restart_their_epochs():
    ranks = [numbers("interleave: true restart_epochs: true max_samples: 5", rank=r, ranks=2) for r in range(2)]
    assert [take(feed, 3) for feed in ranks] == [[[0, 2], [4, 1], [0, 2]], [[1, 3], [0, 2], [1, 3]]]
    assert (ranks[0].size, ranks[0].epoch_batches) == (5, 2)


def test_an_epochs_size_does_not_change_the_order():
    feed = numbers("epoch_size: 3")
    assert (feed.size, feed.epoch_batches, numbers().epoch_batches) == (3, 2, 3.5)
    assert take(feed, 4) == [[0, 1], [2, 3], [4, 5], [6, 0]]
    with pytest.raises(DemitasseError, match="epoch_size is too large"):
        numbers(f"epoch_size: {2**63}")


@pytest.mark.parametrize(
    ("options", "batches", "length"),
    [("splits: 2", [[2, 3], [6, 0]], 1.75), ("split_by_rank: true", [[0, 1], [2, 3]], 3.5)],
)
def test_ranks_share_only_their_own_split(options, batches, length):
    feed = numbers(options, rank=3, ranks=4)
    assert (take(feed, 2), feed.epoch_batches) == (batches, length)


def test_splits_must_divide_the_ranks():
    assert take(numbers("splits: 16"), 1) == [[0, 1]]
    with pytest.raises(DemitasseError, match="3 ranks cannot share 2 splits"):
        numbers("splits: 2", ranks=3)


def test_shuffling_once():
    first, second = take(numbers("shuffle_once: true", 7), 2)
    assert first == second != sorted(first) == list(range(7))


def test_layers_of_one_random_name_keep_in_step():
    orders = [take(numbers(f'random_name: "{name}"', 7, "shuffle: true"), 2) for name in ("", "in", "other")]
    assert orders[0] == orders[1] != orders[2]


def test_a_declared_shape_is_checked():
    with pytest.raises(DemitasseError, match="does not have the declared shape"):
        numbers("shape { dim: 3 }")


def test_a_batch_beyond_the_memory_is_refused():
    np.save("x.npy", np.zeros((1, 10_000)))
    with pytest.raises(DemitasseError, match=r"(?s)do not fit in memory.*well below"):
        feed_for("NumpyData", 'numpy_data_param { source: "x.npy" batch_size: 4000000000 }', tops=["x"])
