"""Layers on values whose axes have been reshaped and permuted: kernels against the NumPy definitions."""

import os
import random

import numpy as np
import pytest
from kernel_checks import assert_close, normal
from net_texts import build, layer, source

FILLERS = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" }'


class Chain:
    """Layers that take any shape, one after another, each behind some reshapes and permutations."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        shape = [self.pick(1, 2, 3, 4, 6) for _ in range(self.pick(1, 2, 2, 3))]
        shape.insert(self.pick(1, 1, len(shape)), self.pick(3, 16, 18, 32, 48))
        self.lines, self.top, self.shape = [source("x", *shape), "force_backward: true"], "x", tuple(shape)
        for _ in range(3):
            for _ in range(self.pick(0, 1, 2, 3)):
                self.pick(self.reshape, self.permute)()
            self.pick(
                self.linear, self.norm, self.simple, self.broadcast, self.mean, self.swap, self.product, self.turn
            )()
        self.pick(self.loss, self.simple)()

    def pick(self, *options):
        return self.random.choice(options)

    @property
    def axis(self):
        return self.pick(len(self.shape) - 1, self.random.randrange(len(self.shape)))

    def add(self, kind, settings="", shape=None, others=""):
        name = f"{kind.lower()}{len(self.lines)}"
        self.lines.append(layer(kind, name, f"{self.top} {others}", settings))
        self.top, self.shape = name, tuple(shape or self.shape)

    def input(self, *shape):
        self.lines.append(source(name := f"input{len(self.lines)}", *shape))
        return name

    def reshape(self, rank=None):
        left, shape = int(np.prod(self.shape)), []
        for _ in range((rank or self.pick(2, 3, 4, 5)) - 1):
            shape.append(self.pick(*(n for n in (*self.shape, 1, 2, 3) if left % n == 0)))
            left //= shape[-1]
        shape.insert(self.pick(0, len(shape)), left)
        self.add("Reshape", f"reshape_param {{ shape {{ dim: {shape} }} }}", shape)

    def permute(self):
        order = self.random.sample(range(len(self.shape)), len(self.shape))
        self.add("Permute", f"permute_param {{ order: {order} }}", [self.shape[axis] for axis in order])

    def linear(self):
        axis, outputs = self.axis, self.pick(1, 5, 32)
        settings = f"inner_product_param {{ axis: {axis} num_output: {outputs} {FILLERS} }}"
        self.add("InnerProduct", settings, (*self.shape[:axis], outputs))

    def norm(self):
        groups = self.pick(*(n for n in (1, 2, 3, *self.shape) if self.shape[1:] and self.shape[1] % n == 0), 0)
        blocks = [("LayerNorm", "layer", f"axis: {self.axis}"), ("RMSNorm", "rms", f"axis: {self.axis}")]
        kind, block, settings = self.pick(*blocks, *[("GroupNorm", "group", f"group: {groups}")] * (2 * bool(groups)))
        self.add(kind, f"{block}_norm_param {{ {settings} eps: 0.3 }}")

    def simple(self):
        kind = self.pick("Dropout", "TanH", "Softmax", "LogSoftmax")
        per_sample = "dropout_param { per_sample: true }" * (kind == "Dropout" and len(self.lines) % 2)
        self.add(kind, f"softmax_param {{ axis: {self.axis} }}" * kind.endswith("Softmax") + per_sample)

    def broadcast(self):
        axis = self.axis
        if self.pick(True, False):
            self.add("Mul", others=self.input(*(self.pick(1, extent) for extent in self.shape[axis // 2 :])))
        else:
            count = self.random.randint(0, len(self.shape) - axis)
            self.add("Scale", f"scale_param {{ axis: {axis} num_axes: {count} bias_term: true }}")

    def mean(self):
        axis = self.axis
        shape = (*self.shape[:axis], 1, *self.shape[axis + 1 :])
        self.add("ReduceMean", f"reduce_mean_param {{ axis: {axis} keep_dims: true }}", shape)

    def swap(self):
        if (extent := self.shape[(axis := self.axis)]) > 1:
            name, point = f"slice{len(self.lines)}", self.pick(1, extent // 2, min(16, extent - 1))
            settings = f"slice_param {{ axis: {axis} slice_point: {point} }}"
            self.lines.append(layer("Slice", name, self.top, settings, f"{name}a {name}b"))
            self.top = f"{name}b"
            self.add("Concat", f"concat_param {{ axis: {axis} }}", others=f"{name}a")

    def product(self):
        stack, columns = [self.pick(1, extent) for extent in self.shape[:-2]], self.pick(1, 7, 16)
        self.add("MatMul", "", (*self.shape[:-1], columns), self.input(*stack, self.shape[-1], columns))

    def turn(self):
        self.reshape(self.pick(3, 4))
        if (pairs := self.pick(1, self.shape[-1] // 2)) and self.shape[-1] > 1:
            table = (*self.pick((), self.shape[:1]), self.shape[-2], pairs)
            tables = f"{self.input(*table)} {self.input(*table)}" if self.pick(True, False) else ""
            settings = f"rotary_dim: {2 * pairs} interleaved: {self.pick('true', 'false')}"
            self.add("Rotary", f"rotary_param {{ {settings} }}", others=tables)
        self.add("Attention", "attention_param { causal: true scale: 0.05 }", others=f"{self.top} {self.top}")

    def loss(self):
        axis = self.axis
        self.lines.append(source("labels", int(np.prod(self.shape)) // self.shape[axis]))
        self.classes = self.shape[axis]
        self.add("SoftmaxWithLoss", f"softmax_param {{ axis: {axis} }}", others="labels")


def passes(chain, **options):
    net = build(*chain.lines, keep=[], **options)
    for index, blob in enumerate(net.parameters.blobs):
        blob.data[...] += normal(*blob.shape, seed=index) / 8
    inputs = {name: normal(*net.blobs[name].shape, seed=index) for index, name in enumerate(net.inputs)}
    if "labels" in inputs:
        inputs["labels"] = np.floor(abs(inputs["labels"]) * 99) % chain.classes
    y = net.forward(**inputs)[chain.top]
    net.backward(**{chain.top: normal(*y.shape)})
    return net, [y, *(net.blobs[name].diff for name in net.inputs), *(blob.diff for blob in net.parameters.blobs)]


@pytest.mark.parametrize("seed", range(1000 if os.environ.get("DEMITASSE_TEST_LONG") else 16))
def test_a_random_chain(seed, monkeypatch):
    """Some gradients are zero but for rounding, which goes with the terms, of about 1."""
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    chain = Chain(seed)
    (net, got), (_, wanted) = (passes(chain, engine=engine) for engine in ("kernels", "reference"))
    assert not net.engine.lowering.fallbacks
    for ours, theirs in zip(got, wanted, strict=True):
        assert_close(np.append(ours, 1), np.append(theirs, 1), 1e-4)
