"""Time a training step in PyTorch. This script imports nothing of demitasse, so it runs in any environment.

It reads one JSON object: "model" (see torch_model.py), "mode" ("nchw" or "nhwc", perhaps with "+compile" or "+bf16"),
"threads" and "seconds". It prints another: the best step in "ms", the median in "median_ms", and peak memory in
"mib". "steps" is the least number of them. With a "group" ("rank", "ranks" and a file as "store"), it is one of several
ranks.
"""

import json
import math
import resource
import sys
import time
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, axis: int, transpose: bool) -> Tensor:
    return functional.linear(x.flatten(axis), weight.T if transpose else weight, bias)


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, *affine: Tensor, training: bool, eps: float, run: int
) -> Tensor:
    """Batch normalisation in which each `run` of so many samples has statistics of its own."""
    weight, bias = (*affine, None, None)[:2]
    runs = x.split(run) if run < len(x) else [x]
    ys = [functional.batch_norm(each, mean, variance, weight, bias, training, eps=eps) for each in runs]
    return torch.cat(ys) if ys[1:] else ys[0]


def norm(x: Tensor, *affine: Tensor, name: str, terms: list[str], **options: Any) -> Tensor:
    return getattr(functional, name)(x, **dict(zip(terms, affine, strict=True)), **options)


def attention(q: Tensor, k: Tensor, v: Tensor, *, heads: int, kv_heads: int, **options: Any) -> Tensor:
    """Attention on (B, H, T, d), or on views of (B, T, H * d) in that order."""
    if q.ndim == 4:
        return functional.scaled_dot_product_attention(q, k, v, enable_gqa=kv_heads < heads, **options)
    views = (x.unflatten(2, (count, -1)).transpose(1, 2) for x, count in ((q, heads), (k, kv_heads), (v, kv_heads)))
    return attention(*views, heads=heads, kv_heads=kv_heads, **options).transpose(1, 2).flatten(2)


def embed(indices: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
    return reduce(torch.add, bias, functional.embedding(indices.long(), weight))


def scale(x: Tensor, factor: Tensor, bias: Tensor | None = None, *, shape: list[int]) -> Tensor:
    return x * factor.reshape(shape) if bias is None else torch.addcmul(bias.reshape(shape), x, factor.reshape(shape))


def weighted_sum(*xs: Tensor, coefficients: list[float]) -> Tensor:
    total = xs[0] if coefficients[0] == 1 else xs[0] * coefficients[0]
    for x, coefficient in zip(xs[1:], coefficients[1:], strict=True):
        total = torch.add(total, x, alpha=coefficient)
    return total


def lrn_within_channel(x: Tensor, *, size: int, alpha: float, beta: float) -> Tensor:
    return x * (1 + alpha * functional.avg_pool2d(x * x, size, 1, size // 2)) ** -beta


def softmax_loss(scores: Tensor, labels: Tensor, *, shape: list[int], ignore: int, divisor: int | None) -> Tensor:
    """Cross-entropy, with the classes second in `shape`. Without a divisor, the mean over the labels that count."""
    scores, labels = scores.reshape(shape), labels.reshape(shape[:1] + shape[2:]).long()
    loss = functional.cross_entropy(scores, labels, ignore_index=ignore, reduction="sum" if divisor else "mean")
    return loss / divisor if divisor else loss


def accuracy(scores: Tensor, labels: Tensor, *, shape: list[int], top_k: int) -> Tensor:
    best = scores.detach().reshape(shape).topk(top_k, 1).indices
    return (best == labels.reshape(shape[0], 1, *shape[2:])).any(1).float().mean()


OPERATIONS: dict[str, Callable[..., Tensor]] = {
    **vars(torch),
    **vars(functional),
    **{f.__name__: f for f in (accuracy, attention, batch_norm, embed, linear, lrn_within_channel, norm, scale)},
    **{f.__name__: f for f in (softmax_loss, weighted_sum)},
    "concat": lambda *xs, axis: torch.cat(xs, axis),
    "crop": lambda x, _, corner, size: x[tuple(slice(a, a + n) for a, n in zip(corner, size, strict=True))],
    "item": lambda xs, index: xs[index],
    "maximum": lambda *xs: reduce(torch.maximum, xs),
    "product": lambda *xs: reduce(torch.mul, xs),
    "swish": lambda x, beta: x * torch.sigmoid(beta * x),
}


def make_tensor(spec: dict[str, Any], channels_last: bool) -> Tensor:
    shape = spec["shape"]
    if spec["fill"] == "labels":
        return torch.randint(spec["classes"], shape)
    tensor = torch.ones(shape) if spec["fill"] == "ones" else torch.empty(shape).normal_(std=spec["std"])
    if channels_last and len(shape) == 4:
        tensor = tensor.to(memory_format=torch.channels_last)
    return tensor.requires_grad_(spec["gradient"])


def loss_function(model: dict[str, Any], tensors: dict[str, Tensor]) -> Callable[[], Tensor]:
    """The forward pass. It lets go of each value after its last use, as a hand-written model would."""
    steps, weights = model["steps"], model["losses"]
    functions = [OPERATIONS[step["op"]] for step in steps]
    last_use = {name: index for index, step in enumerate(steps) for name in step["inputs"]}

    def forward() -> Tensor:
        values = dict(tensors)
        for index, step in enumerate(steps):
            values[step["output"]] = functions[index](*(values[x] for x in step["inputs"]), **step["options"])
            for name in step["inputs"]:
                if last_use[name] == index and name not in weights:
                    values.pop(name, None)
        return reduce(torch.add, [values[name].sum() * weight for name, weight in weights.items()])

    return forward


def data_parallel(forward: Callable[[], Tensor], learned: list[Tensor], group: dict[str, Any]) -> Callable[[], Tensor]:
    store = f"file://{group['store']}"
    torch.distributed.init_process_group("gloo", store, rank=group["rank"], world_size=group["ranks"])
    module = torch.nn.Module()
    module.learned, module.forward = torch.nn.ParameterList(learned), lambda _: forward()
    wrapped = torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)
    return lambda: wrapped(None)


def peak_mib() -> float:
    try:  # On Linux, ru_maxrss starts from the parent's size.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    job = json.load(sys.stdin)
    model, mode = job["model"], job["mode"].split("+")
    torch.manual_seed(1)
    torch.set_num_threads(job["threads"])
    torch.set_flush_denormal(True)
    tensors = {name: make_tensor(spec, "nhwc" in mode) for name, spec in model["tensors"].items()}
    tensors |= {name: torch.nn.Parameter(tensors[name]) for name in model["learned"] if "group" in job}
    forward = loss_function(model, tensors)
    if "compile" in mode:
        forward = torch.compile(forward)
    learned = [tensors[name] for name in model["learned"]]
    if "group" in job:
        forward = data_parallel(forward, learned, job["group"])
    rule, options = model["optimizer"]
    optimizer = getattr(torch.optim, rule)(learned, lr=1e-6, weight_decay=1e-4, fused=True, **options)

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in mode):
            loss = forward()
        loss.backward()
        optimizer.step()
        if not math.isfinite(loss.item()):
            sys.exit("the loss is not finite")
        return time.perf_counter() - start

    step()
    times: list[float] = []
    while len(times) < job.get("steps", 3) or sum(times) < job["seconds"]:
        times.append(step())
    print(json.dumps({"ms": min(times) * 1e3, "median_ms": median(times) * 1e3, "mib": peak_mib()}))


if __name__ == "__main__":
    main()
