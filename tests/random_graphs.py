"""Seeded small nets of awkward shapes, and their comparison between engines."""

import random

import numpy as np
from net_texts import build, layer, source

from demitasse import TEST, TRAIN

CHANNELS = (1, 3, 8, 16, 17, 24, 32, 40)
FILLERS = 'weight_filler { type: "msra" } bias_filler { type: "gaussian" std: 0.3 }'


class RandomGraph:
    """Each layer reads recent blobs, so that chains, fans and joins all occur."""

    def __init__(self, seed, algotype="AUTO"):
        self.random, self.algotype = random.Random(seed), algotype
        shape = (self.pick(1, 2, 3), self.pick(*CHANNELS), self.pick(4, 5, 7, 9), self.pick(3, 6, 8, 11))
        self.lines, self.shapes, self.unread = [source("x", *shape), source("label", shape[0])], {"x": shape}, {"x"}
        makers = [self.convolution] * 4 + [self.normalisation, self.activation, self.eltwise] * 2
        makers += [self.pooling, self.concat, self.lrn, self.excitation, self.softmax]
        for _ in range(self.random.randint(3, 8)):
            self.pick(*makers)(self.pick(*list(self.shapes)[-2:]))
        for name in sorted(self.unread):
            scores = self.add("InnerProduct", name, f"inner_product_param {{ num_output: 5 {FILLERS} }}", ())
            self.add("SoftmaxWithLoss", f"{scores} label", "", ())
        self.phase = self.pick(TRAIN, TRAIN, TRAIN, TEST)
        self.lines.append(f"force_backward: {self.pick('true', 'false')}")

    def pick(self, *options):
        return self.random.choice(options)

    def add(self, kind, bottoms, settings="", shape=None, in_place=False):
        name, first = f"{kind.lower()}{len(self.lines)}", bottoms.split()[0]
        top = first if in_place else name
        self.lines.append(layer(kind, name, bottoms, settings, top))
        self.shapes[top] = self.shapes[first] if shape is None else shape
        self.unread = self.unread - set(bottoms.split()) | {top}
        return top

    def convolution(self, x, same_size=False, outputs=None):
        n, c, h, w = self.shapes[x]
        group = 1 if outputs else self.pick(1, 1, *(g for g in (2, 4, 8, c) if c % g == 0))
        outputs = outputs or (self.pick(*CHANNELS) if group == 1 else self.pick(c, c, 3 * group))
        kernel, stride, dilation = self.pick(1, 3, 3, 5), 1 if same_size else self.pick(1, 1, 2), self.pick(1, 1, 1, 2)
        reach = (kernel - 1) * dilation + 1
        pad = reach // 2 if same_size or reach > min(h, w) else self.pick(0, reach // 2, 1)
        fits = kernel > 1 and stride == dilation == 1 and (group == 1 or c // group > 8)
        settings = f"""num_output: {outputs} kernel_size: {kernel} stride: {stride} dilation: {dilation} pad: {pad}
            group: {group} bias_term: {self.pick("true", "false")} algotype: {self.algotype if fits else "AUTO"}"""
        frozen = self.pick("", "", "", "param { lr_mult: 0 }")
        size = [(extent + 2 * pad - reach) // stride + 1 for extent in (h, w)]
        filler = FILLERS if "true" in settings else FILLERS.split(" bias_filler")[0]
        return self.add("Convolution", x, f"convolution_param {{ {settings} {filler} }} {frozen}", (n, outputs, *size))

    def normalisation(self, x):
        n, _, h, w = self.shapes[x]
        if n * h * w >= 8:  # with fewer values, the gradient is mostly rounding
            x = self.add("BatchNorm", x, "batch_norm_param { eps: 0.05 }", in_place=self.pick(True, False))
        fillers = 'filler { type: "gaussian" mean: 1 std: 0.3 } bias_term: true bias_filler { type: "gaussian" }'
        self.add("Scale", x, f"scale_param {{ {fillers} }}", in_place=True)

    def activation(self, x):
        kinds = (
            ("ReLU", ""),
            ("ReLU", ""),
            ("ReLU", "relu_param { negative_slope: -0.2 }"),
            ("TanH", ""),
            ("Dropout", ""),
        )
        kind, settings = self.pick(*kinds)
        self.add(kind, x, settings, in_place=self.pick(True, False))

    def eltwise(self, x):
        others = [name for name, shape in self.shapes.items() if shape == self.shapes[x] and name != x]
        other = self.pick(*others) if others else self.convolution(x, same_size=True, outputs=self.shapes[x][1])
        operation = self.pick("", "", "coeff: 0.5 coeff: -2", "operation: PROD", "operation: MAX")
        self.add("Eltwise", f"{x} {other}", f"eltwise_param {{ {operation} }}")

    def concat(self, x):
        n, _, *size = self.shapes[x]
        self.convolution(x, same_size=True)
        alike = [name for name, shape in self.shapes.items() if list(shape[2:]) == size]
        parts = [*self.random.choices(alike, k=self.pick(1, 2)), alike[-1]]
        self.add("Concat", " ".join(parts), "", (n, sum(self.shapes[part][1] for part in parts), *size))

    def pooling(self, x):
        n, c, h, w = self.shapes[x]
        kernel, stride = min(self.pick(2, 3), h, w), self.pick(1, 2)
        stride, pad = min(stride, kernel), self.pick(0, kernel // 2)
        size = [-(-(extent + 2 * pad - kernel) // stride) + 1 for extent in (h, w)]
        size = [
            count - (pad > 0 and (count - 1) * stride >= extent + pad)
            for count, extent in zip(size, (h, w), strict=True)
        ]
        settings = f"pool: {self.pick('MAX', 'AVE')} kernel_size: {kernel} stride: {stride} pad: {pad}"
        self.add("Pooling", x, f"pooling_param {{ {settings} }}", (n, c, *size))

    def lrn(self, x):
        region = self.pick("ACROSS_CHANNELS", "WITHIN_CHANNEL")
        settings = f"local_size: {self.pick(3, 5)} alpha: 0.3 beta: {self.pick(0.75, 0.6)} norm_region: {region}"
        self.add("LRN", x, f"lrn_param {{ {settings} }}")

    def softmax(self, x):
        self.add("Softmax", x, f"softmax_param {{ axis: {self.pick(1, 1, 3)} }}")

    def excitation(self, x):
        n, c, *_ = self.shapes[x]
        mean = self.add("Pooling", x, "pooling_param { pool: AVE global_pooling: true }", (n, c, 1, 1))
        gate = self.add("InnerProduct", mean, f"inner_product_param {{ num_output: {c} {FILLERS} }}", (n, c))
        self.add("Scale", f"{x} {gate}", "scale_param { axis: 0 }")
        del self.shapes[mean], self.shapes[gate]


def results(net, draw):
    """All that can be seen after a forward and a backward pass on the inputs of this `draw`."""
    values = np.random.default_rng(draw)
    for layer_name, blobs in net.params.items():
        for blob in blobs * layer_name.startswith("batchnorm"):
            blob.data[...] = values.uniform(0.5, 2, blob.shape)
    net.forward(x=values.standard_normal(net.blobs["x"].shape), label=values.integers(5, size=net.blobs["label"].shape))
    readable = {name: blob for name, blob in net.blobs.items() if not blob.data_mirror.refusal}
    seen = {f"data {name}": blob.data.copy() for name, blob in readable.items()}
    net.clear_param_diffs()
    net.backward()
    seen |= {f"diff {name}": blob.diff.copy() for name, blob in readable.items()}
    for blob in net.parameters.blobs:
        seen |= {f"data {blob.name}": blob.data.copy(), f"diff {blob.name}": blob.diff.copy()}
        assert np.count_nonzero(blob.gradients) == np.count_nonzero(blob.diff), f"unused lanes of {blob.name}"
    return seen


def disagreements(graph, keep):
    """What the kernels get wrong. A value within rounding of a ReLU's corner or of a tie may fall either way, which
    changes gradients by much; so a disagreement counts only if it shows on three different inputs."""
    ours = build(*graph.lines, phase=graph.phase, keep=keep, engine="kernels")
    oracle = build(*graph.lines, phase=graph.phase, engine="reference")
    for draw in range(3):
        got, wanted = results(ours, draw), results(oracle, draw)
        # Some gradients are zero but for rounding, which is as large as that of the largest gradient.
        floor = 1e-5 * max(1, *(np.abs(array).max() for name, array in wanted.items() if name.startswith("diff")))
        errors = {name: np.abs(array - wanted[name]).max() for name, array in got.items()}
        wrong = {
            name: error for name, error in errors.items() if not error <= 1e-4 * np.abs(wanted[name]).max() + floor
        }
        if not wrong:
            break
    return wrong
