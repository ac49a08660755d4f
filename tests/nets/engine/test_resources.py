"""Memory, size, threads and processes."""

import gc
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from net_texts import CLASSIFIER, build, layer, linear, source

from demitasse import DemitasseError
from demitasse.kernels.plan import arena as memory
from demitasse.kernels.runtime import capacity

LONG = bool(os.environ.get("DEMITASSE_TEST_LONG"))
IMAGES = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype(np.float32)


def widening(batch, **options):
    convolution = layer("Convolution", "c", "x", "convolution_param { num_output: 256 kernel_size: 1 }")
    pooling = layer("Pooling", "p", "c", "pooling_param { global_pooling: true }")
    return build(source("x", batch, 1, 32, 32), convolution, pooling, linear("y", "p", 1, "loss_weight: 1"), **options)


def test_the_limit_is_the_least_of_all_cgroups(tmp_path):
    files = {"cgroup": "0::/a/b\n4:memory:/c", "a/memory.max": "5000", "a/b/memory.max": "max"}
    for name, text in (files | {"memory/c/memory.limit_in_bytes": "7000"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    assert capacity.memory_limit(tmp_path / "cgroup", tmp_path) == 5000
    assert capacity.memory_limit(tmp_path / "absent", tmp_path) > 1e8


@pytest.mark.parametrize("batch", [500, 2_000_000])
def test_a_net_that_is_too_large_is_refused_with_a_batch_that_fits(engine, batch, monkeypatch):
    monkeypatch.setattr(capacity, "memory_limit", lambda: 10**8)
    with pytest.raises(DemitasseError, match=r"net.prototxt: the net does not fit(.|\n)*0.1 GB") as refusal:
        widening(batch, keep=[])
    fitting = int(refusal.value.fix.split()[3])
    assert 10 < fitting < 100
    net = widening(fitting, keep=[])
    net.blobs["x"].reshape(batch, 1, 32, 32)
    with pytest.raises(DemitasseError, match="does not fit"):
        net.forward()


def test_gelu_keeps_its_bottom_but_not_its_top_for_the_backward_pass():
    def arena_bytes(depth):
        lines = [source("g0", 256, 256)]
        for i in range(depth):
            lines += [linear(f"p{i}", f"g{i}", 256), layer("GELU", f"g{i + 1}", f"p{i}")]
        net = build(*lines, linear("y", f"g{depth}", 1, "loss_weight: 1"), keep=[])
        return net.partition.sections[-1].load(force_compile=True).program.arena.nbytes

    assert arena_bytes(10) - arena_bytes(4) < 6 * 1.2 * (256 * 256 * 4)


def test_history_counts_too(monkeypatch):
    monkeypatch.setattr(capacity, "memory_limit", lambda: 10**7)
    lines = source("x", 1, 1024), linear("wide", "x", 1024)
    build(*lines, engine="reference")
    with pytest.raises(DemitasseError, match='"wide" has the most, 1,049,600'):
        build(*lines, spare_arenas=1)


def test_an_array_that_is_too_large_is_refused():
    blob = build(source("x", 1)).blobs["x"]
    blob.reshape(10**6, 10**7)
    with pytest.raises(DemitasseError, match="40,000 GB"):
        _ = blob.data


def deep(count):
    steps = (
        (linear(f"a{i}", f"x{i}"), layer("TanH", f"b{i}", f"a{i}"), layer("Eltwise", f"x{i + 1}", f"b{i} x{i}"))
        for i in range(count // 3)
    )
    return [source("x0", 2, 3), *(line for step in steps for line in step), "force_backward: true"]


def wide(count):
    tops = [f"t{i}" for i in range(count)]
    lines = [layer("TanH", top, "x0") for top in tops]
    return [source("x0", 2, 3), *lines, layer("Eltwise", "sum", " ".join(tops)), "force_backward: true"]


@pytest.mark.parametrize("lines", [deep, wide])
def test_planning_takes_work_in_proportion_to_the_layers(lines):
    def calls(count):
        made = iter(range(10**9))
        sys.setprofile(lambda *_: next(made))
        try:
            assert build(*lines(count), keep=[], engine="kernels").engine
        finally:
            sys.setprofile(None)
        return next(made)

    calls(3)  # Imports happen here.
    few = 1000 if LONG else 60 if lines is wide else 30
    assert calls(10 * few) < 13 * calls(few)


def test_a_sum_of_many_bottoms_is_cut_into_kernels():
    net, x = build(*wide(150), keep=[], engine="kernels"), IMAGES[:, :, 0, 0]
    np.testing.assert_allclose(net.forward(x0=x)["sum"], 150 * np.tanh(x), rtol=1e-4)
    np.testing.assert_allclose(net.backward(sum=np.ones((2, 3)))["x0"], 150 / np.cosh(x) ** 2, rtol=1e-4)


def test_a_plan_for_very_many_tensors_gives_the_same_results(monkeypatch):
    def gradients():
        net = build(*deep(30), keep=[], engine="kernels")
        net.forward(x0=IMAGES[:, :, 0, 0])
        net.backward(x10=IMAGES[:, :, 0, 1])
        return net.parameters.gradients

    usual = gradients()
    monkeypatch.setattr(memory, "MOST_FITTED", 3)
    assert usual.any()
    np.testing.assert_array_equal(gradients(), usual)


def trained(net):
    for _ in range(20):
        loss = net.forward(x=IMAGES, label=[2, 0])["loss"].copy()
        net.run_backward(accumulate=False)
    return [float(loss), *net.parameters.gradients.tolist()]


def test_threads_may_run_nets_of_their_own_or_take_turns_with_one(engine):
    expected = trained(build(*CLASSIFIER, keep=[]))
    common = build(*CLASSIFIER, keep=[])
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: trained(build(*CLASSIFIER, keep=[])), range(4))) == [expected] * 4
        list(threads.map(trained, [common] * 4))
    assert common.clock.passes == 80
    assert [float(common.blobs["loss"].data), *common.parameters.gradients.tolist()] == expected


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_net_runs_in_a_forked_child_even_if_another_thread_was_using_it():
    net = build(*CLASSIFIER, keep=[], engine="kernels")
    expected = trained(net)
    with ThreadPoolExecutor(1) as other:
        other.submit(net._lock.acquire).result()
        child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(trained(net) != expected))
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_memory_is_flat_over_nets_that_are_built_and_dropped():
    def after(count):
        for seed in range(count):
            net = build(*CLASSIFIER, seed=seed, engine="kernels")
            net.forward(x=IMAGES, label=[2, 0])
            net.backward()
        del net
        gc.collect()
        return len(gc.get_objects()), int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    (objects, resident), (objects_later, resident_later) = after(50 if LONG else 5), after(1000 if LONG else 20)
    assert objects_later - objects < 20
    assert resident_later - resident < 4 << 20
