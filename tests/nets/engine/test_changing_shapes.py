"""Shapes that change between passes, or within one."""

import numpy as np
import pytest
from net_texts import build, layer, linear, source

from demitasse import TEST
from demitasse.nets.engine import pool as engine_pool
from demitasse.nets.engine.kernel_engine import KernelEngine

DOUBLING = source("x", 1, 3, 4, 4), layer("Scale", "y", "x", "scale_param { filler { value: 2 } }")
FILTERED = (
    source("x", 4, 3),
    source("chosen", 4),
    source("label", 4),
    linear("a", "x"),
    layer("Filter", "filter", "a label chosen", tops="rows labels"),
    linear("b", "rows"),
    layer("SoftmaxWithLoss", "loss", "b labels"),
)
X, LABELS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32), np.array([0, 1, 2, 1])


def engine_at(net, size):
    net.blobs["x"].reshape(1, 3, size, size)
    y = net.forward(x=np.full((1, 3, size, size), size))["y"]
    assert np.array_equal(y, np.full((1, 3, size, size), 2 * size))
    return net.partition.sections[0].engine


def test_a_new_shape_runs_on_numpy_until_it_has_paid_for_kernels():
    net = build(*DOUBLING, phase=TEST, engine="kernels")
    first = engine_at(net, 4)
    assert isinstance(first, KernelEngine)
    assert not any(isinstance(engine_at(net, size), KernelEngine) for size in range(5, 30))
    compiled = [isinstance(engine_at(net, 300), KernelEngine) for _ in range(100)]
    assert compiled == sorted(compiled)
    assert 1 < compiled.index(True) < 99
    assert engine_at(net, 4) is first


def test_the_engines_that_are_kept_are_bounded(monkeypatch):
    monkeypatch.setattr(engine_pool, "MOST_ENGINES", 2)
    net = build(*DOUBLING, phase=TEST, engine="kernels")
    net.always_compiles = True
    first, second, again, _ = (engine_at(net, size) for size in (4, 5, 4, 6))
    assert again is first is engine_at(net, 4)
    net.always_compiles = False
    assert isinstance(planned_again := engine_at(net, 5), KernelEngine)
    assert planned_again is not second
    monkeypatch.setattr(engine_pool, "MOST_MEMORY", 0)
    engine_at(net, 6)
    assert engine_at(net, 5) is not planned_again


@pytest.mark.parametrize("keep", [None, []])
def test_a_filtered_batch_trains_like_its_chosen_rows(engine, keep):
    net = build(*FILTERED, keep=keep)
    for chosen in ([1, 0, 1, 1], [0, 1, 0, 0], [0, 0, 0, 0], [1, 1, 0, 1]):
        rows = np.flatnonzero(chosen)
        loss = float(net.forward(x=X, chosen=chosen, label=LABELS)["loss"])
        net.run_backward(accumulate=False)
        assert net.blobs["b"].shape == (len(rows), 3)
        if not len(rows):
            assert loss == 0
            assert not net.parameters.gradients.any()
            continue
        lines = source("x", len(rows), 3), source("labels", len(rows)), FILTERED[3], linear("b", "a"), FILTERED[-1]
        plain = build(*lines, engine="reference")
        assert loss == pytest.approx(plain.forward(x=X[rows], labels=LABELS[rows])["loss"], rel=1e-5)
        plain.backward()
        np.testing.assert_allclose(net.parameters.gradients, plain.parameters.gradients, atol=1e-5)
    if engine == "kernels":
        assert [isinstance(each.engine, KernelEngine) for each in net.partition.sections] == [True, False, True]


def test_the_listener_hears_only_of_complete_gradients(engine):
    class Listener:
        def advance(self, offset):
            heard.append((offset, net.parameters.gradients[offset:].copy()))

        def finish(self):
            self.advance(0)

    net, heard = build(*FILTERED), []
    net.forward(x=X, chosen=[1, 1, 0, 1], label=LABELS)
    net.run_backward(False, Listener())
    assert any(offset for offset, _ in heard)
    assert all(np.array_equal(then, net.parameters.gradients[offset:]) for offset, then in heard)


def test_a_parameter_shared_across_sections_gets_both_gradients(engine):
    shared = 'param { name: "w" } param { name: "b" }'
    ends = linear("a", "x", settings=shared), linear("b", "rows", settings=shared), FILTERED[-1]
    cut = build(*FILTERED[:3], ends[0], FILTERED[4], *ends[1:])
    copies = layer("Split", "copy", "a", tops="rows"), layer("Split", "copy2", "label", tops="labels")
    whole = build(*FILTERED[:3], ends[0], *copies, *ends[1:], engine="reference")
    for net in (cut, whole, cut):
        net.forward(x=X, chosen=[1] * 4, label=LABELS)
        net.run_backward(accumulate=False)
    np.testing.assert_allclose(cut.parameters.gradients, whole.parameters.gradients, atol=1e-5)
