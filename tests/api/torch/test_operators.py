"""Each operator of the table against PyTorch, on PyTorch's own samples. The short form takes few of them."""

import os
from functools import partial
from itertools import islice

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest", reason="PyTorch's samples need it")
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.testing._internal.opinfo.core import SampleInput  # noqa: E402
from torch.utils._pytree import tree_map_only  # noqa: E402

from demitasse import DemitasseError  # noqa: E402
from demitasse.api.torch.graphs import trace_graph  # noqa: E402
from demitasse.api.torch.partition import Partitioner  # noqa: E402
from demitasse.api.torch.tracing import OPERATORS, table_name, tensors_in  # noqa: E402

LONG = bool(os.environ.get("DEMITASSE_TEST_LONG"))
ON_KERNELS = 2 if LONG else 0
"""So many of each operator's samples run as kernels too."""
UNREPEATABLE = "empty", "dropout", "bernoulli", "rand", "normal", "uniform", "rrelu", "fractional", "multi_head"
"""In the names of operators that draw numbers, or leave memory as it is."""
UNUSABLE = "jiterator", "as_strided.partial_views"
"""These need a GPU, or memory outside their inputs."""
IN_TABLE = {key.split(".")[0] for key in OPERATORS} | {"conv2d", "cross_entropy", "interpolate", "softmax"}
OPS = [op for op in op_db if not any(w in op.full_name.replace("normalize", "") for w in UNREPEATABLE + UNUSABLE)]
nn = torch.nn


def one_node_graph(function, tensors):
    """A graph as Dynamo would give it, in a hundredth of the time."""
    graph = torch.fx.Graph()
    inputs = [graph.placeholder(f"x{index}") for index in range(len(tensors))]
    graph.output(node := graph.call_function(function, tuple(inputs)))
    for each, example in zip([*inputs, node], [*tensors, function(*copies(tensors))], strict=True):
        each.meta["example_value"] = example
    return torch.fx.GraphModule({}, graph)


def copies(tensors):
    return [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]


def results(function, tensors):
    """The outputs, the gradients, and the inputs as they are afterwards."""
    outputs = tensors_in(function(*(tensors := copies(tensors))))
    generator, learning = torch.Generator().manual_seed(0), [x for x in tensors if x.requires_grad]
    ends = [y for y in outputs if y.requires_grad]
    seeds = [torch.randn(y.shape, generator=generator, dtype=y.dtype) for y in ends]
    gradients = torch.autograd.grad(ends, learning, seeds, materialize_grads=True) if ends else ()
    return {"outputs": outputs, "gradients": gradients, "inputs": tensors}


def translated(op, sample, monkeypatch, *, on_kernels):
    """Check a sample, and return the table's entries that it took. There are none if it falls back."""
    arguments = sample.input, sample.args, sample.kwargs
    tensors = tensors_in(arguments)

    def function(*given):
        waiting = iter(given)
        first, args, kwargs = tree_map_only(torch.Tensor, lambda _: next(waiting), arguments)
        first = tree_map_only(torch.Tensor, torch.clone, first)  # Views of inputs stay in PyTorch.
        return tensors_in(op(first, *args, **kwargs))

    if sample.kwargs.get("dropout_p") or any(x.layout != torch.strided for x in tensors):
        return set()
    module = one_node_graph(function, tensors)
    try:
        traced = trace_graph(module, tensors)
    except DemitasseError:
        return set()
    for engine in ["reference", "kernels"][: 1 + on_kernels]:
        monkeypatch.setenv("DEMITASSE_ENGINE", engine)
        if (cut := Partitioner(module, traced, tensors)).lacking:
            return set()
        found, expected = results(cut.module, tensors), results(function, tensors)
        # float32 sums of up to a few hundred terms of up to 100.
        message = partial("{}: {}\n{}".format, engine, sample.summary())
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3, equal_nan=True, msg=message)
    return {table_name(call.op) for node in traced.values() for call in node.calls}


def check(op, monkeypatch, dtypes, most=None):
    """The entries that an operator's samples took."""
    taken, count = set(), 0
    for dtype in (dtype for dtype in dtypes if dtype in op.supported_dtypes("cpu")):
        torch.manual_seed(0)
        learns = dtype in op.supported_backward_dtypes("cpu") and dtype.is_floating_point
        for sample in islice(op.sample_inputs("cpu", dtype, requires_grad=learns), most):
            entries = translated(op, sample, monkeypatch, on_kernels=dtype.is_floating_point and count < ON_KERNELS)
            taken, count = taken | entries, count + bool(entries and dtype.is_floating_point)
    return taken


@pytest.fixture(autouse=True)
def _all_is_translated(monkeypatch):
    monkeypatch.setattr(Partitioner, "_stays", lambda *_: False)


def test_a_few_samples_of_the_operators_in_the_table(monkeypatch):
    ops = [op for op in OPS if op.name.removeprefix("nn.functional.") in IN_TABLE]
    taken = set().union(*(check(op, monkeypatch, [torch.float32], most=4) for op in ops))
    assert len(taken) > 0.6 * len(OPERATORS)


@pytest.mark.skipif(not LONG, reason="set DEMITASSE_TEST_LONG")
@pytest.mark.parametrize("op", OPS if LONG else OPS[:1], ids=lambda op: op.full_name)
def test_all_samples_agree_or_fall_back(op, monkeypatch):
    check(op, monkeypatch, [torch.float32, torch.int64, torch.bool])


@pytest.mark.parametrize(
    ("entry", "build"),
    [
        ("lstm.input", partial(nn.LSTM, 4, 3, 2, bidirectional=True)),
        ("gru.input", partial(nn.GRU, 4, 3, batch_first=True)),
        ("rnn_tanh.input", partial(nn.RNN, 4, 3, bias=False)),
        ("rnn_relu.input", partial(nn.RNN, 4, 3, nonlinearity="relu")),
        ("instance_norm", partial(nn.InstanceNorm1d, 5, affine=True)),
        ("_weight_norm", lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3))),
    ],
)
def test_operators_without_such_samples(entry, build, monkeypatch):
    torch.manual_seed(0)
    module, x = build(), torch.randn(2, 5, 4, requires_grad=True)
    weights = dict(module.named_parameters())
    sample = SampleInput(x, args=tuple(weights.values()))

    def op(x, *values):
        return torch.func.functional_call(module, dict(zip(weights, values, strict=True)), x)

    assert entry in translated(op, sample, monkeypatch, on_kernels=LONG)
