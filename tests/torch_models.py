"""Small PyTorch models of nine usual kinds, and their ONNX forms from both of PyTorch's exporters."""

import io
import warnings

import onnx
import torch
from torch import nn
from torch.nn import functional


def conv(a, b, size=1, stride=1, groups=1, act=nn.ReLU):
    return nn.Sequential(nn.Conv2d(a, b, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(b), act())


def head(width):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(width, 5))


class Doing(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Gate(nn.Sequential):
    def __init__(self, width, act, gate):
        super().__init__(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, 4, 1), act(), nn.Conv2d(4, width, 1), gate())

    def forward(self, x):
        return x * super().forward(x)


def mobile(act, gate, groups):
    block = conv(8, 16, act=act), conv(16, 16, 3, 1, groups, act), Gate(16, act, gate), conv(16, 8, act=nn.Identity)
    return nn.Sequential(conv(3, 8, 3, 2, act=act), Residual(*block), head(8))


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNeXtBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.space, self.gain = nn.Conv2d(width, width, 7, padding=3, groups=width), nn.Parameter(torch.ones(width))
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 12), nn.GELU(), nn.Linear(12, width))

    def forward(self, x):
        return x + (self.gain * self.mix(self.space(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


class ViT(nn.Module):
    """With both the attention of timm and PyTorch's own encoder layer."""

    def __init__(self, width=8):
        super().__init__()
        self.patches, self.norm = nn.Conv2d(3, width, 4, 4), nn.LayerNorm(width)
        self.token, self.places = nn.Parameter(torch.ones(1, 1, width)), nn.Parameter(torch.ones(1, 10, width))
        self.qkv, self.head = nn.Linear(width, 3 * width), nn.Linear(width, 5)
        self.block = nn.TransformerEncoderLayer(width, 2, 12, 0, "gelu", batch_first=True, norm_first=True)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places
        n, t, d = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape(n, t, 3, 2, -1).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(n, t, d)
        return self.head(self.block(x)[:, 0])


class RMSNorm(nn.Module):
    """PyTorch's older exporter lacks the built-in one."""

    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return self.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


class GPT(nn.Module):
    """Causal, with RMSNorm, and one table for the words that go in and the scores that come out."""

    def __init__(self, width=8):
        super().__init__()
        self.words, self.places = nn.Embedding(11, width), nn.Embedding(9, width)
        self.norm, self.qkv = RMSNorm(width), nn.Linear(width, 3 * width)
        self.mlp = Residual(nn.Linear(width, 12), nn.GELU("tanh"), nn.Linear(12, width))

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        q, k, v = (part.unflatten(2, (2, -1)).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, -1))
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return functional.linear(self.mlp(x), self.words.weight)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(2, b), nn.SiLU())
            for a, b in ((3, 4), (4, 8), (16, 4))
        )
        self.up, self.head = nn.ConvTranspose2d(8, 4, 2, 2), nn.Conv2d(4, 5, 1)

    def forward(self, x):
        fine = self.a(x)
        coarse = self.b(functional.max_pool2d(fine, 2))
        grown = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        return self.head(self.c(torch.cat([grown, self.up(coarse), fine], 1)))


class LSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(11, 4), nn.Linear(12, 5)
        self.lstm = nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True)

    def forward(self, tokens):
        return self.head(self.lstm(self.words(tokens))[0][:, -1])


class WithBuffers(nn.Module):
    """Untrained, so that the parameters of its norms are equal, and with tensors that do not learn."""

    def __init__(self):
        super().__init__()
        angles = torch.arange(6)[:, None] / torch.tensor([1, 7])
        self.register_buffer("places", torch.cat([angles.sin(), angles.cos()], 1))
        self.register_buffer("past", torch.ones(6, 6).tril())
        self.first, self.second, self.gain = nn.LayerNorm(4), nn.LayerNorm(4), nn.Parameter(torch.ones(4))

    def forward(self, x):
        x = self.first(x * torch.tensor([0.3, 0.5, 0.7, 0.9]) + self.places)
        return self.second(((x @ x.transpose(1, 2)) * self.past) @ x) * self.gain


def one_axis():
    first = nn.Conv1d(3, 8, 5, 2, 2), nn.ReLU(), nn.BatchNorm1d(8), nn.MaxPool1d(2)
    second = nn.Conv1d(8, 6, 3, padding=2, dilation=2), nn.GELU(), nn.AvgPool1d(2), nn.AdaptiveAvgPool1d(1)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(6, 5))


def mlp():
    hidden = nn.Linear(7, 9), nn.BatchNorm1d(9), nn.Tanh(), nn.Linear(9, 8), nn.Mish()
    return nn.Sequential(*hidden, nn.Linear(8, 5), nn.LogSoftmax(1))


IMAGE, TOKENS = (3, 12, 12), (7,)
KINDS = {
    "mobilenet_v3": (lambda: mobile(nn.Hardswish, nn.Hardsigmoid, 16), IMAGE),
    "efficientnet": (lambda: mobile(nn.SiLU, nn.Sigmoid, 16), IMAGE),
    "regnet": (lambda: mobile(nn.ReLU, nn.Sigmoid, 2), IMAGE),
    "convnext": (lambda: nn.Sequential(nn.Conv2d(3, 8, 2, 2), ChannelNorm(8), ConvNeXtBlock(8), head(8)), IMAGE),
    "vit": (ViT, IMAGE),
    "unet": (UNet, IMAGE),
    "one_axis": (one_axis, (3, 20)),
    "mlp": (mlp, (7,)),
    "lstm": (LSTM, TOKENS),
    "gpt": (GPT, TOKENS),
}


def make(kind):
    """A model for inference in which no two parameters are alike, and a function that gives a batch for it."""
    torch.manual_seed(0)
    build, shape = KINDS[kind]
    model = build().eval()
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += torch.randn_like(tensor) / 10
    words = hasattr(model, "words")
    return model, lambda count: torch.randint(11, (count, *shape)) if words else torch.randn(count, *shape)


def export(model, x, *, dynamo, **options):
    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": ["x"], "output_names": ["y"]}
        if dynamo:
            return torch.onnx.export(model, (x,), verbose=False, **names, **options).model_proto
        torch.onnx.export(model, (x,), file := io.BytesIO(), dynamo=False, **names, **options)
        return onnx.load_from_string(file.getvalue())
