"""Seeded small nets of awkward shapes, and their comparison between engines."""

import random
import re
from contextlib import contextmanager

import numpy as np
from net_texts import build, layer, source

from demitasse import TEST, TRAIN

CHANNELS = (1, 3, 8, 16, 17, 24, 32, 40)
FILLERS = 'weight_filler { type: "msra" } bias_filler { type: "gaussian" std: 0.3 }'
JUMPS = "unpooling"
CORNERS = f"{JUMPS}|regions|ReLU|MAX|AbsVal|Clip|HSigmoid|imum|ReduceM[ai]"
"""The choices whose values, and whose gradients, are not continuous."""
BLOCKS = ["convolution"] * 6 + ["normalisation", "activation", "eltwise"] * 2
BLOCKS += ["pooling", "concat", "lrn", "excitation", "softmax", "curve", "curve", "broadcast", "slice", "crop"]
BLOCKS += ["reshape", "operator", "deconvolution", "volume", "recurrent", "separable", "line"]
BLOCKS += ["interp", "permute", "unpooling", "regions", "embed"]
BLOCKS += ["channels_last", "channels_last", "attention", "group_norm", "matmul"]
BLOCKS += ["function", "arithmetic", "resize", "places", "gather", "uneven", "bottleneck"]
"""The methods of `RandomGraph` that add layers, each as often as it is to be drawn."""


class RandomGraph:
    """Each layer reads recent blobs, so that chains, fans and joins all occur."""

    def __init__(self, seed, algotype="AUTO", blocks=(), without=""):
        """`blocks` names those that follow a convolution in one chain. By default, all is drawn.

        No choice that matches the pattern `without` is drawn.
        """
        self.random, self.algotype, self.without = random.Random(seed), algotype, without
        shape = (self.pick(1, 2, 3), self.pick(*CHANNELS), self.pick(4, 5, 7, 9), self.pick(3, 6, 8, 11))
        self.lines, self.shapes, self.unread = [source("x", *shape), source("label", shape[0])], {"x": shape}, {"x"}
        if blocks:
            settings = f"convolution_param {{ num_output: 24 kernel_size: 1 {FILLERS} }}"
            self.add("Convolution", "x", settings, (shape[0], 24, *shape[2:]))
            for block in blocks:
                getattr(self, block)(list(self.shapes)[-1])
        else:
            for _ in range(self.random.randint(2, 6)):
                getattr(self, self.pick(*BLOCKS))(self.pick(*list(self.shapes)[-2:]))
        for name in sorted(self.unread):
            if not blocks and self.random.random() < 0.8:  # which needs hardly any kernels of its own
                self.add("TanH", name, "loss_weight: 0.5")
            else:
                scores = self.add("InnerProduct", name, f"inner_product_param {{ num_output: 5 {FILLERS} }}", ())
                self.add("SoftmaxWithLoss", f"{scores} label", "", ())
        self.phase = TRAIN if blocks else self.pick(TRAIN, TRAIN, TRAIN, TEST)
        self.lines.append(f"force_backward: {'true' if blocks else self.pick('true', 'false')}")

    def pick(self, *options):
        return self.random.choice(
            [each for each in options if not (self.without and re.search(self.without, str(each)))]
        )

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

    def separable(self, x):
        n, c, h, w = self.shapes[x]
        stride, outputs = self.pick(1, 2), self.pick(*CHANNELS)
        size = [(extent - 1) // stride + 1 for extent in (h, w)]
        settings = f"num_output: {c} group: {c} kernel_size: 3 pad: 1 stride: {stride} {FILLERS}"
        self.activation(self.add("Convolution", x, f"convolution_param {{ {settings} }}", (n, c, *size)))
        settings = f"num_output: {outputs} kernel_size: 1 {FILLERS}"
        self.add("Convolution", list(self.shapes)[-1], f"convolution_param {{ {settings} }}", (n, outputs, *size))

    def line(self, x):
        n, _, *size = self.shapes[x]
        kernel, outputs = self.random.sample([1, self.pick(3, 5, 7)], 2), self.pick(*CHANNELS)
        pad = [self.pick(0, k // 2) if k <= extent else k // 2 for k, extent in zip(kernel, size, strict=True)]
        size = [extent + 2 * p - k + 1 for extent, p, k in zip(size, pad, kernel, strict=True)]
        settings = f"num_output: {outputs} kernel_size: {kernel} pad: {pad} algotype: {self.algotype} {FILLERS}"
        self.add("Convolution", x, f"convolution_param {{ {settings} }}", (n, outputs, *size))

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

    def bottleneck(self, x):
        """A residual sum of two products, for the next 1x1 convolution to store."""
        (n, _, *size), outputs = self.shapes[x], self.pick(16, 24, 40)
        settings = f"convolution_param {{ num_output: {outputs} kernel_size: 1 {FILLERS} }}"
        for _ in range(2):
            x = self.add("Convolution", shortcut := x, settings, (n, outputs, *size))
        self.normalisation(x)
        self.add("Convolution", self.add("Eltwise", f"{shortcut} {list(self.shapes)[-1]}"), settings)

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

    def curve(self, x):
        kinds = [("AbsVal", ""), ("BNLL", ""), ("ELU", ""), ("Sigmoid", ""), ("Swish", ""), ("PReLU", "")]
        kinds += [("Clip", "clip_param { min: -1 max: 2 }"), ("Power", "power_param { scale: 0.5 shift: 1 }")]
        kind, settings = self.pick(*kinds)
        x = self.add(kind, x, settings, in_place=self.pick(True, False))
        if kind == "Sigmoid":  # these need a positive bottom, and turn the zeros of unused lanes into something else
            kind, settings = self.pick(("Log", ""), ("Exp", ""), ("Power", "power_param { power: -0.3 }"))
            self.add(kind, x, settings, in_place=self.pick(True, False))

    def broadcast(self, x):
        axis, kind = self.pick(0, 1, 2, 3), self.pick("Bias", "Scale")
        settings = f'axis: {axis} num_axes: {self.random.randint(0, 4 - axis)} filler {{ type: "gaussian" }}'
        self.add(kind, x, f"{kind.lower()}_param {{ {settings} }}")

    def slice(self, x):
        shape, axis = self.shapes[x], self.pick(0, 1, 1, 2, 3)
        if (size := shape[axis]) == 1:
            return
        point, name = self.pick(1, size // 2, min(16, size - 1)), f"slice{len(self.lines)}"
        settings = f"slice_param {{ axis: {axis} slice_point: {point} }}"
        self.lines.append(layer("Slice", name, x, settings, f"{name}a {name}b"))
        for end, extent in (("a", point), ("b", size - point)):
            self.shapes[name + end] = (*shape[:axis], extent, *shape[axis + 1 :])
        self.unread = self.unread - {x} | {f"{name}a", f"{name}b"}
        if axis == 0 or self.pick(True, False):  # the labels need the whole batch back
            self.add("TanH", f"{name}a", in_place=True)
            self.add("Concat", f"{name}b {name}a", f"concat_param {{ axis: {axis} }}", shape)
            del self.shapes[f"{name}a"], self.shapes[f"{name}b"]

    def crop(self, x):
        n, *sizes = self.shapes[x]
        kept = [self.random.randint((size + 1) // 2, size) for size in sizes]
        offsets = [self.random.randint(0, size - part) for size, part in zip(sizes, kept, strict=True)]
        self.lines.append(source(like := f"like{len(self.lines)}", n, *kept))
        self.add("Crop", f"{x} {like}", f"crop_param {{ axis: 1 offset: {offsets} }}", (n, *kept))

    def reshaped(self, x, *shape):
        return self.add("Reshape", x, f"reshape_param {{ shape {{ dim: {list(shape)} }} }}", shape)

    def reshape(self, x):
        n, c, h, w = self.shapes[x]
        x = self.add("ShuffleChannel", x, f"shuffle_channel_param {{ group: {self.pick(1, c, 2 - c % 2)} }}")
        self.reshaped(x, n, *self.pick((c, w, h), (h, c, w), (c * h, 1, w)))

    def interp(self, x):
        size = self.pick(1, 4, 9), self.pick(2, 5, 13)
        self.add("Interp", x, f"interp_param {{ height: {size[0]} width: {size[1]} }}", (*self.shapes[x][:2], *size))

    def permute(self, x):
        order = [0, *self.random.sample([1, 2, 3], 3)]
        self.add("Permute", x, f"permute_param {{ order: {order} }}", tuple(self.shapes[x][axis] for axis in order))

    def unpooling(self, x):
        (*_, h, w), name = self.shapes[x], f"pooling{len(self.lines)}"
        settings = f"pooling_param {{ pool: MAX kernel_h: {min(h, 2)} kernel_w: {min(w, 2)} stride: 2 }}"
        self.lines.append(layer("Pooling", name, x, settings, f"{name} {name}mask"))
        self.shapes[name], self.unread = self.shapes[x], self.unread - {x}
        self.add("Upsample", f"{name} {name}mask", f"upsample_param {{ upsample_h: {h} upsample_w: {w} }}")
        del self.shapes[name]

    def constant(self, values):
        """A blob with these values, which later blocks do not read."""
        name = f"constant{len(self.lines)}"
        settings = f"const_param {{ shape {{ dim: {list(np.shape(values))} }} value: {np.ravel(values).tolist()} }}"
        self.lines.append(layer("Const", name, "", settings))
        return name

    def regions(self, x):
        n, c, h, w = self.shapes[x]
        rows = [[self.random.randrange(end) for end in (n, w, h, w + 2, h + 2)] for _ in range(n)]
        settings = "roi_pooling_param { pooled_h: 3 pooled_w: 4 }"
        self.add("ROIPooling", f"{x} {self.constant(rows)}", settings, (n, c, 3, 4))

    def embed(self, x):
        *positions, width = self.shapes[x]
        words = self.constant(np.reshape(self.random.choices(range(21), k=np.prod(positions)), positions))
        self.shapes[words] = self.shapes[x]
        rows = self.add("Embed", words, f"embed_param {{ input_dim: 21 num_output: {width} {FILLERS} }}")
        del self.shapes[words]
        self.add("Eltwise", f"{x} {rows}")

    def deconvolution(self, x):
        n, c, h, w = self.shapes[x]
        group, stride = self.pick(1, 1, c), self.pick(1, 2, 3) if h * w < 100 else 1
        outputs, kernel = self.pick(*CHANNELS) if group == 1 else c, self.pick(2, 3, 4)
        pad = self.pick(0, (kernel - 1) // 2)
        settings = f"num_output: {outputs} group: {group} kernel_size: {kernel} stride: {stride} pad: {pad} {FILLERS}"
        size = [(extent - 1) * stride + kernel - 2 * pad for extent in (h, w)]
        self.add("Deconvolution", x, f"convolution_param {{ {settings} }}", (n, outputs, *size))

    def volume(self, x):
        n, c, h, w = self.shapes[x]
        inner, outputs = [self.reshaped(x, n, c, h, *self.pick((1, w), (w, 1)))], self.pick(*CHANNELS)
        settings = f"num_output: {outputs} kernel_size: 3 pad: 1 {FILLERS}"
        inner.append(self.add("Convolution", inner[-1], f"convolution_param {{ {settings} }}"))
        settings = f"pool: {self.pick('MAX', 'AVE')} kernel_size: 3 pad: 1"
        inner.append(self.add("Pooling", inner[-1], f"pooling_param {{ {settings} }}"))
        self.reshaped(inner[-1], n, outputs, h, w)
        self.shapes = {name: shape for name, shape in self.shapes.items() if name not in inner}

    def recurrent(self, x):
        """The images are the steps, and the channels the streams."""
        (n, c, *_), size = self.shapes[x], self.pick(1, 5, 16)
        kinds = ("LSTM", ""), ("LSTM", "peephole: true"), ("RNN", ""), ("GRU", ""), ("GRU", "reset_after: false")
        (kind, settings), direction = self.pick(*kinds), self.pick("FORWARD", "REVERSE", "BIDIRECTIONAL")
        settings = f"recurrent_param {{ num_output: {size} direction: {direction} {settings} {FILLERS} }}"
        markers = [
            self.constant(np.reshape(self.random.choices((0, 1, 1), k=n * c), (n, c))) for _ in range(self.pick(0, 1))
        ]
        y = self.add(kind, " ".join([x, *markers]), settings)
        self.reshaped(y, n, c, size, 1 + (direction == "BIDIRECTIONAL"))
        del self.shapes[y]

    @contextmanager
    def private(self):
        """Later blocks read only the last of the blobs that are made inside."""
        before = dict(self.shapes)
        yield
        self.shapes = before | dict([self.shapes.popitem()])

    def permuted(self, x, *order):
        shape = tuple(self.shapes[x][axis] for axis in order)
        return self.add("Permute", x, f"permute_param {{ order: {list(order)} }}", shape)

    def tokens(self, x):
        """The pixels of images as (batch, tokens, channels)."""
        n, c, h, w = self.shapes[x]
        if self.pick(True, False):
            return self.permuted(self.reshaped(x, n, c, h * w), 0, 2, 1)
        return self.reshaped(self.permuted(x, 0, 2, 3, 1), n, h * w, c)

    def linear(self, x, outputs):
        settings = f"inner_product_param {{ num_output: {outputs} axis: -1 {FILLERS} }}"
        return self.add("InnerProduct", x, settings, (*self.shapes[x][:-1], outputs))

    def learned(self, *shape):
        name = f"parameter{len(self.lines)}"
        settings = f'parameter_param {{ shape {{ dim: {list(shape)} }} filler {{ type: "gaussian" }} }}'
        self.lines.append(layer("Parameter", name, "", settings))
        return name

    def parts(self, x, axis, *sizes):
        shape, name = self.shapes[x], f"slice{len(self.lines)}"
        settings = f"slice_param {{ axis: {axis} slice_point: {np.cumsum(sizes[:-1]).tolist()} }}"
        tops = {f"{name}_{i}": (*shape[:axis], size, *shape[axis + 1 :]) for i, size in enumerate(sizes)}
        self.lines.append(layer("Slice", name, x, settings, " ".join(tops)))
        self.shapes, self.unread = self.shapes | tops, self.unread - {x} | set(tops)
        return list(tops)

    def channels_last(self, x):
        n, _, h, w = self.shapes[x]
        with self.private():
            x = self.tokens(x) if self.pick(True, False) else self.permuted(x, 0, 2, 3, 1)
            for _ in range(self.pick(1, 2, 3)):
                x = self.on_last_axis(x)
            self.permuted(self.reshaped(x, n, h, w, self.shapes[x][-1]), 0, 3, 1, 2)

    def on_last_axis(self, x):
        shape = self.shapes[x]
        kind = self.pick("linear", "linear", "norm", "norm", "broadcast", "residual", "swap", "widen", "curve")
        if kind == "linear":
            return self.linear(x, self.pick(*CHANNELS))
        if kind == "norm":
            kind, block = self.pick(("LayerNorm", "layer_norm"), ("RMSNorm", "rms_norm"))
            terms = f"scale_term: {self.pick(1, 1, 0)} bias_term: {self.pick(1, 0)}"
            return self.add(kind, x, f"{block}_param {{ axis: {self.pick(-1, -1, -1, -2, 1)} eps: 0.3 {terms} }}")
        if kind == "broadcast":
            small = [self.pick(1, size, size) for size in shape[self.random.randrange(len(shape)) :]]
            return self.add(self.pick("Add", "Mul"), f"{x} {self.learned(*small)}")
        if kind == "residual":
            return self.add("Add", f"{x} {self.linear(self.add('GELU', x), shape[-1])}")
        if kind == "widen":
            other = self.linear(x, width := self.pick(*CHANNELS))
            return self.add("Concat", f"{x} {other}", "concat_param { axis: -1 }", (*shape[:-1], shape[-1] + width))
        axis = self.random.randrange(1, len(shape))
        if kind == "swap" and (size := shape[axis]) > 1:
            point = self.pick(1, size // 2, min(16, size - 1))
            a, b = self.parts(x, axis, point, size - point)
            return self.add("Concat", f"{b} {self.add('TanH', a)}", f"concat_param {{ axis: {axis} }}", shape)
        softmax = f"softmax_param {{ axis: {self.pick(-1, axis)} }}"
        return self.add(self.pick("Softmax", "LogSoftmax"), x, softmax) if self.pick(0, 1) else self.add("Dropout", x)

    def attention(self, x):
        (n, _, h, w), (heads, shared) = self.shapes[x], self.pick((1, 1), (2, 2), (3, 3), (2, 1), (4, 2))
        size, value_size = self.pick((2, 5), (6, 6), (16, 16), (16, 32), (24, 1))
        widths, split = (heads * size, shared * size, shared * value_size), self.pick(True, False)
        with self.private():
            x = self.add("TanH", self.tokens(x))  # Large scores would magnify rounding.
            qkv = self.parts(self.linear(x, sum(widths)), 2, *widths)
            if keys := self.pick(0, 0, 3):  # cross-attention to fewer tokens
                qkv[1:] = [self.permuted(self.linear(self.permuted(each, 0, 2, 1), keys), 0, 2, 1) for each in qkv[1:]]
            for index, count in enumerate((heads, shared, shared)):
                if split:
                    tokens, width = self.shapes[qkv[index]][1:]
                    qkv[index] = self.permuted(self.reshaped(qkv[index], n, tokens, count, width // count), 0, 2, 1, 3)
                if index < 2 and self.pick(0, 0, 1):
                    settings = f"num_heads: {count} rotary_dim: {self.pick(2, size)} interleaved: {self.pick(0, 1)}"
                    qkv[index] = self.add("Rotary", qkv[index], f"rotary_param {{ {settings} }}")
            if self.pick(0, 1):
                qkv.append(self.learned(*(self.pick(1, each) for each in (n, heads, h * w)), keys or h * w))
                if self.pick(0, 1):
                    self.shapes[qkv[3]] = ()
                    qkv[3] = self.add("LessEqual", f"{qkv[3]} {self.constant([0.5])}")
            settings = f"num_heads: {heads} kv_heads: {shared} causal: {self.pick(0, 1)}"
            settings += f" dropout_ratio: {self.pick(0, 0, 0.3)}"
            y = self.add("Attention", " ".join(qkv), f"attention_param {{ {settings} }}")
            y = self.reshaped(self.permuted(y, 0, 2, 1, 3) if split else y, n, h, w, heads * value_size)
            self.permuted(y, 0, 3, 1, 2)

    def group_norm(self, x):
        c, terms = self.shapes[x][1], f"eps: 0.3 scale_term: {self.pick(1, 1, 0)} bias_term: {self.pick(1, 0)}"
        if group := self.pick(0, 1, *(g for g in (2, 3, 8) if c % g == 0)):
            self.add("GroupNorm", x, f"group_norm_param {{ group: {group} {terms} }}")
        else:
            self.add("InstanceNorm", x, f"instance_norm_param {{ {terms} }}")

    def matmul(self, x):
        (n, c, h, w), columns = self.shapes[x], self.pick(1, 5, 16)
        with self.private():
            if self.pick(True, False):
                other, columns = self.permuted(self.add("TanH", x), 0, 1, 3, 2), h
            else:
                other = self.learned(*self.pick((), (c,), (n, 1)), w, columns)
            y = self.add("MatMul", f"{x} {other}", "", (n, c, h, columns))
            self.add("Power", y, f"power_param {{ scale: {w**-0.5} }}")

    def function(self, x):
        kinds = [(kind, "") for kind in ("GELU", "GELU", "Mish", "Erf", "Sin", "Cos")]
        kinds.append(("GELU", "gelu_param { approximate: TANH }"))
        kinds.append(("CumSum", f"cum_sum_param {{ axis: {self.pick(0, 1, 2, 3)} reverse: {self.pick(True, False)} }}"))
        kind, settings = self.pick(*kinds)
        self.add(kind, x, settings, in_place=self.pick(True, False))

    def arithmetic(self, x):
        """x with a reduction of itself."""
        reduction, axes = self.pick("ReduceMean", "ReduceMax", "ReduceMin"), self.pick([1], [2, 3], [0, 3], [2])
        kind, (*_, h, w) = self.pick("Add", "Sub", "Maximum", "Minimum", "Pow", "Where"), self.shapes[x]
        settings = f"reduce_{reduction[6:].lower()}_param {{ axis: {axes} keep_dims: true }}"
        with self.private():
            first, small = x, self.add("Cos", self.add(reduction, x, settings))
            if kind == "Pow":
                first = self.add("BNLL", self.add("TanH", x))
            elif kind == "Where":  # The mask comes from constants, since rounding would make one from x jump.
                rows = self.add("Floor", self.constant([[self.random.uniform(-2, 2)] for _ in range(h)]), "", ())
                columns = self.add("Ceil", self.constant([self.random.uniform(-2, 2) for _ in range(w)]), "", ())
                relations = " ".join(self.add(relation, f"{rows} {columns}") for relation in ("Less", "Equal"))
                first = f"{self.add('LogicalNot', self.add('LogicalOr', relations))} {x}"
            self.add(kind, f"{first} {small}", "", self.shapes[x])

    def resize(self, x):
        (n, c, *_), h, w = self.shapes[x], self.pick(2, 6, 9), self.pick(2, 4, 13)
        settings = f"size: {[h, w]} mode: {self.pick('NEAREST', 'LINEAR', 'LINEAR', 'CUBIC', 'AREA')}"
        x = self.add("Resize", x, f"resize_param {{ {settings} }}", (n, c, h, w))
        if c % 4 == 0 and self.pick(True, False):
            self.add("PixelShuffle", x, "pixel_shuffle_param { factor: 2 }", (n, c // 4, 2 * h, 2 * w))
        elif h % 2 == w % 2 == 0:
            self.add("PixelUnshuffle", x, "pixel_unshuffle_param { factor: 2 }", (n, 4 * c, h // 2, w // 2))

    def places(self, x):
        axes, step = self.pick([1], [2, 3], [3], [1, 2]), self.pick(1, 2, -1, -3)
        shape = [extent + 3 * (axis in axes) for axis, extent in enumerate(self.shapes[x])]
        fill = self.pick("value: 0", "value: 0.5", "mode: REFLECT", "mode: EDGE", "mode: WRAP")
        x = self.add("Pad", x, f"pad_param {{ axis: {axes} pad: 1 pad_end: 2 {fill} }}", tuple(shape))
        shape[axes[0]] = len(range(shape[axes[0]] - 1)[::step])
        settings = f"axis: {axes[0]} step: {step} {'stop: -1' if step > 0 else 'start: -2'}"
        self.add("StridedSlice", x, f"strided_slice_param {{ {settings} }}", tuple(shape))

    def gather(self, x):
        shape, axis, elements = list(self.shapes[x]), self.pick(1, 2, 3), self.pick(True, False)
        count, shape[axis] = shape[axis], self.pick(1, 3, 5)
        extents = shape if elements else [shape[axis]]
        indices = self.constant(np.reshape(self.random.choices(range(-count, count), k=np.prod(extents)), extents))
        kind, block = ("GatherElements", "gather_elements") if elements else ("Gather", "gather")
        self.add(kind, f"{x} {indices}", f"{block}_param {{ axis: {axis} }}", tuple(shape))

    def uneven(self, x):
        (n, c, *size), stride, outputs = self.shapes[x], self.pick(1, 2), self.pick(*CHANNELS)
        size, window = [(extent - 1) // stride + 1 for extent in size], f"stride: {stride} pad_end: 2"
        if self.pick(True, False):
            settings = f"pool: {self.pick('MAX', 'AVE')} kernel_size: 2 dilation: 2 round_mode: FLOOR {window}"
            self.add("Pooling", x, f"pooling_param {{ {settings} }}", (n, c, *size))
        else:
            settings = f"num_output: {outputs} kernel_size: 3 {window} {FILLERS}"
            self.add("Convolution", x, f"convolution_param {{ {settings} }}", (n, outputs, *size))

    def operator(self, x):
        kind = self.pick("HSigmoid", "ReLU6", "Mul", "MVN", "Normalize", "BN")
        if kind == "Mul":
            axes = self.pick([1], [2, 3], [0, 2, 3])
            mean = self.add("ReduceMean", x, f"reduce_mean_param {{ axis: {axes} keep_dims: true }}")
            self.add("Mul", f"{x} {mean}")
            del self.shapes[mean]
        elif kind in ("HSigmoid", "ReLU6") or np.prod(self.shapes[x][2:]) >= 8:
            settings = {"MVN": "mvn_param { eps: 0.2 }", "Normalize": "norm_param { across_spatial: false eps: 0.1 }"}
            self.add(kind, x, (settings | {"BN": "bn_param { eps: 0.05 }"}).get(kind, ""))


def results(graph, draw, nudge=0.0, **options):
    """All that a new net shows after a forward and a backward pass on the inputs of this `draw`, moved by `nudge`."""
    net, values = build(*graph.lines, phase=graph.phase, **options), np.random.default_rng(draw)
    for layer_name, blobs in net.params.items():
        for blob in blobs * layer_name.startswith(
            ("batchnorm", "bn", "layernorm", "rmsnorm", "groupnorm", "instancenorm")
        ):
            blob.data[...] = values.uniform(0.5, 2, blob.shape)
    x, direction = values.standard_normal((2, *net.blobs["x"].shape))
    net.forward(x=x + nudge * direction, label=values.integers(5, size=net.blobs["label"].shape))
    readable = {name: blob for name, blob in net.blobs.items() if not blob.data_mirror.refusal}
    seen = {f"data {name}": np.array(blob.data, np.float32) for name, blob in readable.items()}
    net.clear_param_diffs()
    net.backward()
    seen |= {f"diff {name}": blob.diff.copy() for name, blob in readable.items()}
    for blob in net.parameters.blobs:
        seen |= {f"data {blob.name}": blob.data.copy(), f"diff {blob.name}": blob.diff.copy()}
        assert np.count_nonzero(blob.gradients) == np.count_nonzero(blob.diff), f"unused lanes of {blob.name}"
    return seen


def _beyond(got, wanted, tolerance, floor):
    """The error of each tensor that misses. Some gradients are zero but for rounding, which goes with the largest."""
    largest = max(1, *(np.abs(array).max() for name, array in wanted.items() if name.startswith("diff")))
    errors = {name: np.abs(array - wanted[name]).max() for name, array in got.items()}
    limits = {name: tolerance * np.abs(wanted[name]).max() + floor * largest for name in got}
    return {name: (error, limits[name]) for name, error in errors.items() if not error <= limits[name]}


def disagreements(graph, keep):
    """What the kernels get wrong, in one try.

    A value within rounding of a ReLU's corner or of a tie may fall either way, which changes gradients by much. So the
    reference engine alone first picks inputs around which it is smooth, for far more than the kernels round.
    """
    for draw in range(100):
        below, wanted, above = (results(graph, draw, nudge, engine="reference") for nudge in (-1e-4, 0, 1e-4))
        if not _beyond({name: (below[name] + above[name]) / 2 for name in wanted}, wanted, 3e-5, 3e-6):
            return _beyond(results(graph, draw, keep=keep, engine="kernels"), wanted, 1e-4, 1e-5)
    raise AssertionError("all inputs lie near a corner")


def bfloat16_disagreements(graph, keep):
    """Each of a few layers rounds by 2^-9. That moves many values across corners, so only a smooth graph has its
    gradients compared."""
    got, wanted = results(graph, 0, keep=keep, precision="bf16"), results(graph, 0, engine="reference")
    assert any((got[name] != wanted[name]).any() for name in got)
    return _beyond(
        {name: got[name] for name in got if graph.without == CORNERS or name.startswith("data")}, wanted, 0.04, 2**-8
    )
