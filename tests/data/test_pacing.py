"""How many threads prepare batches, when they do, and what a run says when it waits."""

import functools
import threading
import time

import numpy as np
import pytest
from data_files import feed_for, write_image

from demitasse.data import pacing
from demitasse.data.pacing import Pace, Usage, storage_timer, thread_clock
from demitasse.data.prefetch import Job, Prefetcher
from demitasse.data.sources import lists
from demitasse.kernels.runtime import team
from demitasse.proto import caffe_pb2 as pb

DECODING, READING = Usage(wall=0.2, cpu=0.2), Usage(wall=0.9, cpu=0.1, storage=0.8)


@pytest.fixture
def node(monkeypatch):
    """Pretend to have so many cores, of which the kernels' team takes some."""

    def pretend(cores, threads, share=None):
        monkeypatch.setattr(team, "available_cores", lambda: cores)
        monkeypatch.setattr(team, "thread_count", lambda: threads)
        monkeypatch.setattr(team, "_share", share)

    return pretend


@pytest.mark.parametrize(
    ("machine", "threads", "used", "beside", "awaited", "keeps_up"),
    [
        ((64, 64), 0, DECODING, 0, 64, False),
        ((64, 62), 0, DECODING, 2, 64, False),
        ((128, 64), 0, DECODING, 4, 128, True),
        ((128, 64), 0, Usage(wall=3, cpu=0.2, storage=1), 4, 128, True),  # Waits for a lock call for no more threads.
        ((64, 8, 8), 0, DECODING, 0, 8, False),  # The other cores are other ranks'.
        ((2, 2), 0, READING, 17, 17, True),
        ((64, 64), 3, DECODING, 3, 3, True),
    ],
)
def test_threads_follow_need_and_free_cores(node, machine, threads, used, beside, awaited, keeps_up):
    node(*machine)
    pace = Pace(threads)
    pace.record(used, 0.07, 0)
    assert (pace.beside, pace.awaited, pace.keeps_up) == (beside, awaited, keeps_up)


def test_without_free_cores_all_threads_work_only_while_the_consumer_waits(node):
    node(3, 3)
    together, made = threading.Barrier(3, timeout=20), []

    def piece(key):
        together.wait()
        made.append(key)
        return key

    prefetcher = Prefetcher(lambda key: Job([functools.partial(piece, key)] * 3, sum), Pace())
    latest = []
    for key in range(5):
        assert prefetcher.get(key, [key + 1, key + 2]) == 3 * key
        time.sleep(0.01)
        latest.append(len(made) // 3 - 1)
    prefetcher.close()
    assert latest == [0, 3, 3, 3, 6]


def test_a_job_fails_with_its_first_error_when_it_is_asked_for():
    prefetcher = Prefetcher(lambda key: Job([lambda: 1 // key, lambda: [0, 1][key - 3]], sum), Pace(2))
    assert prefetcher.get(1, [0]) == 1
    with pytest.raises(ZeroDivisionError):
        prefetcher.get(0, [])
    prefetcher.close()


@pytest.mark.parametrize(
    ("machine", "threads", "prefetch", "used", "waited", "remedy"),
    [
        ((2, 2), 0, None, Usage(4, 4), 2, None),
        ((2, 2), 0, None, Usage(20, 20), 10, "keeps the cores busy; store the samples at about the size"),
        ((2, 2), 0, None, Usage(90, 2, 80), 10, "storage is slow; copy the data to a local disk"),
        ((8, 8), 1, None, Usage(10, 10), 10, "threads: 1 } is too few"),
        ((8, 8), 0, 0, Usage(10, 10), 10, "prefetch: 0 allows no thread"),
        ((64, 64), 0, 1, Usage(200, 200), 15, "prefetch: 1 leaves most threads without work"),
        ((64, 64), 0, None, Usage(250, 60), 4, "leave it 5, with --threads 59"),
        ((128, 64), 0, None, Usage(900, 200), 10, "Python's lock, or for cores that other programs use; run more"),
    ],
)
def test_a_long_wait_is_told_once_with_its_remedy(node, caplog, machine, threads, prefetch, used, waited, remedy):
    node(*machine)
    pace = Pace(threads, node=pb.NodeParameter(name="in", data_param=pb.DataParameter(prefetch=prefetch)))
    pace.record(used, 20 - waited, waited)
    pace.record(Usage(90, 2, 80) if remedy else used, 20 - waited, waited)
    assert [remedy in text for text in caplog.messages] == [True] * bool(remedy)


def test_waiting_on_mapped_memory_that_is_there_is_not_for_storage():
    start = thread_clock.read()
    with storage_timer():
        time.sleep(0.02)
    assert 0.015 < (blocked := thread_clock.since(start).storage) < 5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pacing, "_page_fetches", lambda: 7)
        with storage_timer(mapped=True):
            time.sleep(0.02)
    assert thread_clock.since(start).storage == blocked


@pytest.mark.usefixtures("in_tmp_path")
def test_slow_files_get_more_threads_than_cores_and_a_notice(node, monkeypatch, caplog):
    node(1, 1)
    read = lists._plain_content
    monkeypatch.setattr(lists, "_plain_content", lambda path: time.sleep(0.05) or read(path))
    monkeypatch.setattr(pacing, "_WATCHED_SECONDS", 0.1)
    write_image("set/a/0.png", np.zeros((4, 4, 3)))
    feed = feed_for("ImageData", 'image_data_param { source: "set" batch_size: 2 }')
    for _ in range(12):
        feed.next()
    assert feed._prefetcher._pace.beside > 1
    feed.close()
    (text,) = caplog.messages
    assert text.startswith('net.prototxt:1: layer "in" (ImageData): the run waits for data: its storage is slow')
