"""Order, sharding, resuming, transforms and prefetching."""

import json
import multiprocessing
import threading

import numpy as np
import pytest
from data_files import feed_for, raw_datum, write_lmdb

from demitasse.common.errors import DemitasseError
from demitasse.data import open_feed
from demitasse.nets.lookup import find_net, packaged_nets
from demitasse.proto import array_to_blob, read_net, write_binary
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")

IMAGE = np.arange(2 * 4 * 5).reshape(2, 4, 5)
RANDOM = {"options": "shuffle: true rand_skip: 5", "transform": "crop_size: 3 mirror: true"}


@pytest.fixture(autouse=True)
def _database(in_tmp_path):
    write_lmdb("db", [raw_datum(IMAGE + 40 * label, label) for label in range(5)])


def feed(batch, options="", transform="", **keywords):
    settings = f'data_param {{ source: "db" batch_size: {batch} {options} }}\ntransform_param {{ {transform} }}'
    return feed_for("Data", settings, **keywords)


def assert_same(batch, other):
    for ours, theirs in zip(batch, other, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("prefetch", [0, 1, 4])
def test_batches_wrap_around(prefetch):
    source = feed(2, f"prefetch: {prefetch}")
    assert (source.shapes, source.size, source.batch_size, source.position) == ([(2, 2, 4, 5), (2,)], 5, 2, 0)
    batches = [source.next() for _ in range(4)]
    assert [labels.tolist() for _, labels in batches] == [[0, 1], [2, 3], [4, 0], [1, 2]]
    assert source.position == 8
    assert all(array.dtype == np.float32 and array.flags.c_contiguous for array in batches[2])
    np.testing.assert_array_equal(batches[2][0], [IMAGE + 160, IMAGE])


def test_each_epoch_is_a_new_permutation():
    epochs = feed(5 * 600, "shuffle: true").next()[1].reshape(-1, 5)
    assert (np.sort(epochs) == np.arange(5)).all()
    assert len(np.unique(epochs, axis=0)) > 110  # 600 fair draws from 120 orders miss about one.


def test_random_choices_never_change():
    """Snapshots hold only a seed and a position, so these values are part of their format."""
    data, labels = feed(5, **RANDOM).next()
    assert (labels.tolist(), data[:, 0, 0, 0].tolist()) == ([2, 3, 2, 4, 1], [81, 120, 87, 168, 47])


def test_rand_skip_starts_below_its_value():
    assert {feed(1, "rand_skip: 3", seed=seed).next()[1].item() for seed in range(20)} == {0, 1, 2}


def test_ranks_share_out_the_batch_of_one_process():
    whole, ranks = feed(6, **RANDOM), [feed(2, rank=rank, ranks=3, **RANDOM) for rank in range(3)]
    for _ in range(3):
        assert_same(whole.next(), map(np.concatenate, zip(*(rank.next() for rank in ranks), strict=True)))
    assert {rank.position for rank in ranks} == {whole.position} == {18}


def test_seed_and_position_resume_a_feed_that_has_prefetched():
    first, second = feed(4, seed=2**64 - 1, **RANDOM), feed(4, **RANDOM)
    assert not np.array_equal(first.next()[0], second.next()[0])
    second.seed = first.seed
    assert_same(first.next(), second.next())
    position, expected = first.position, first.next()
    first.position = position
    assert_same(first.next(), expected)


def test_training_crops_every_window_and_the_mean_with_it():
    write_binary("mean", array_to_blob(3 * IMAGE[None]))
    data, labels = feed(200, transform='crop_size: 3 mirror: true mean_file: "mean" scale: 0.5').next()
    windows = [-IMAGE[:, top : top + 3, left : left + 3] for top in range(2) for left in range(3)]
    expected = {tuple(window[:, :, ::way].flat) for window in windows for way in (1, -1)}
    assert {tuple((image - 20 * label).flat) for image, label in zip(data, labels, strict=True)} == expected


def test_testing_crops_the_centre():
    data, _ = feed(1, transform="crop_size: 3 mean_value: [1, 2] scale: 2", train=False).next()
    np.testing.assert_array_equal(data[0], 2 * (IMAGE[:, :3, 1:4] - [[[1]], [[2]]]))


def test_a_larger_mean_gives_its_centre(caplog):
    write_binary("mean", array_to_blob(np.pad(IMAGE, [(0, 0), (1, 1), (2, 2)], constant_values=99)))
    assert not feed(1, transform='mean_file: "mean"').next()[0].any()
    assert "the mean is 6x9" in caplog.text


def test_forcing_colour_on_raw_records_says_that_it_does_nothing(caplog):
    assert feed(1, transform="force_gray: true").shapes[0] == (1, 2, 4, 5)
    assert "force_gray has no effect" in caplog.text


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("crop_size: 5", "crop_size 5 is larger"),
        ("mean_value: [1, 2, 3]", "3 mean values"),
        ('mean_value: 1 mean_file: "mean"', "mean_file and mean_value"),
        ('mean_file: "mean"', r"the mean, of shape \(2, 3, 3\)"),
        ('mean_file: "absent"', 'cannot find "absent"'),
        ("force_color: true force_gray: true", "force_color and force_gray"),
    ],
)
def test_bad_transforms_are_refused_on_opening(transform, message):
    write_binary("mean", array_to_blob(np.zeros((1, 2, 3, 3))))
    with pytest.raises(DemitasseError, match=rf'^net.prototxt:3: layer "in" \(Data\): {message}'):
        feed(2, transform=transform)


def test_a_batch_size_is_required():
    with pytest.raises(DemitasseError, match="needs a batch_size"):
        feed(0)


@pytest.mark.parametrize("close", [True, False])
def test_the_threads_end_with_the_feed(close):
    before = set(threading.enumerate())
    source = feed(2, "} feed_param { threads: 1")
    source.next()
    threads = set(threading.enumerate()) - before
    assert threads
    if close:
        source.close()
    else:
        del source
        for thread in threads:
            thread.join(10)
    assert not any(thread.is_alive() for thread in threads)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_feed_goes_on_after_fork():
    def go_on():
        assert [source.next()[1].item() for _ in range(9)] == [1, 2, 3, 4, 0, 1, 2, 3, 4]

    source = feed(1)
    source.next()
    child = multiprocessing.get_context("fork").Process(target=go_on, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0


@pytest.mark.parametrize("name", ["lenet", "resnet8"])
def test_zoo_nets_find_their_data(name):
    assert name in packaged_nets("zoo")
    assert f"../zoo/{name}" not in packaged_nets("zoo")
    train, test = (open_feed(node, train=True, seed=0) for node in read_net(find_net(name)).layer[:2])
    assert (train.size, test.size, train.shapes[0]) == (5000, 1000, (64, 1, 28, 28))
    data, labels = test.next()
    assert labels[:5].tolist() == [9, 2, 1, 1, 6]
    assert (data.mean(), data.std()) == pytest.approx((0, 1), abs=0.1)


def test_batches_match_caffes(shared, monkeypatch):
    folders = list((shared / "conformance/data").iterdir())
    assert folders
    for folder in folders:
        monkeypatch.chdir(folder)
        case, expected = json.loads((folder / "case.json").read_text()), np.load(folder / "expected.npz")
        source = open_feed(
            read_net(folder / case["net"]).layer[0], train=getattr(pb, case["phase"]) == pb.TRAIN, seed=0
        )
        for number in range(case["batches"]):
            for top, array in zip(case["tops"], source.next(), strict=False):
                slack = case.get("slack", {}).get(top, 0)
                wanted = expected[f"batch/{number}/{top}"]
                np.testing.assert_allclose(array, wanted, rtol=1e-6, atol=slack, err_msg=folder.name, strict=True)
