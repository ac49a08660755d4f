"""The backend of `torch.compile` behaves as the module that it compiles."""

import copy
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from demitasse import DemitasseError
from demitasse.kernels.runtime import team

torch = pytest.importorskip("torch")
import torch_models  # noqa: E402
from torch_models import KINDS, Doing, make  # noqa: E402

from demitasse.api.torch import backend, function  # noqa: E402
from demitasse.api.torch.runner import Runner  # noqa: E402

nn, functional = torch.nn, torch.nn.functional
LONG = bool(os.environ.get("DEMITASSE_TEST_LONG"))


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """The runner of each forward pass. NumPy computes, unless a test asks for `kernels`, which take long to compile."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    if not LONG:
        monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    runners, forward = [], Runner.forward
    monkeypatch.setattr(Runner, "forward", lambda self, *a, **k: runners.append(self) or forward(self, *a, **k))
    return runners


@pytest.fixture
def kernels(monkeypatch):
    monkeypatch.delenv("DEMITASSE_ENGINE", raising=False)


def compiled(model, **options):
    return torch.compile(model, backend=backend.compile_graph, options={"strict": True, **options})


def check(model, script, tolerance=1e-4, **options):
    """Compare what `script(module)` returns, and the gradients and state that it leaves, with PyTorch's own."""
    results = []
    for wrap in (lambda m: m), (lambda m: compiled(m, **options)):
        twin = copy.deepcopy(model)
        torch.manual_seed(1)
        returned = script(wrap(twin))
        results.append([returned, {name: x.grad for name, x in twin.named_parameters()}, twin.state_dict()])
    torch.testing.assert_close(results[1], results[0], rtol=tolerance, atol=tolerance)


def step(module, x):
    y = module(x)
    y.backward(torch.randn(y.shape) / 4)
    return y


def small():
    return nn.Sequential(nn.Linear(5, 18), nn.BatchNorm1d(18), nn.Tanh(), nn.Linear(18, 3))


def test_the_entry_point_names_the_backend():
    if not (found := entry_points(group="torch_dynamo_backends", name="demitasse")):
        pytest.skip("the package is not installed, or was before it had the entry point")
    assert found["demitasse"].load() is backend.compile_graph


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "lstm"] if LONG else ["gpt"])
def test_usual_models_run_as_one_net(kind, passes):
    model, batch = make(kind)
    for part in model.train().modules():
        part.training &= not isinstance(part, nn.Dropout)
    check(model, lambda m: step(m, batch(3)), tolerance=5e-4)
    assert len(passes) == 1


def test_training_with_an_optimizer_clipping_accumulation_and_modes():
    def script(module):
        optimizer, seen = torch.optim.SGD(module.parameters(), 0.1, momentum=0.9), []
        for _ in range(2):
            optimizer.zero_grad()
            seen += [step(module.train(), torch.randn(4, 5)) for _ in range(2)]
            nn.utils.clip_grad_norm_(module.parameters(), 0.5)
            optimizer.step()
            with torch.no_grad():
                seen.append(module.eval()(torch.randn(4, 5)))
        return seen

    check(small(), script)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("runners", [1, 4])
def test_forward_passes_wait_for_their_backward_passes(monkeypatch, runners):
    def script(module):
        a, b, c = (module(torch.randn(4, 5)) for _ in range(3))
        (a * b).sum().backward(retain_graph=True)
        (a + c).square().sum().backward()
        with pytest.raises(RuntimeError, match="a second time"):
            a.sum().backward(inputs=[next(module.parameters())])
        return a, b, c

    monkeypatch.setattr(function, "MOST_RUNNERS", runners)
    check(small(), script)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_strided_inputs_get_gradients_and_frozen_weights_none(memory_format, passes):
    def script(module):
        x = torch.randn(2, 19, 6, 10).to(memory_format=memory_format).requires_grad_()
        return step(module, x[..., ::2]), x.grad

    model = nn.Conv2d(19, 35, 3).to(memory_format=memory_format)
    model.weight.requires_grad_(False)
    check(model, script)
    assert [step.wanted for step in passes[0].engine.part.steps] == [[True, False, True]]


def test_tied_weights_and_unused_outputs():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.unused = (nn.Linear(4, 4) for _ in range(3))
            self.b.weight = self.a.weight

        def forward(self, x):
            y = self.b(self.a(x).tanh()) @ self.a.weight
            return y, self.unused(y)

    check(Tied(), lambda m: m(torch.randn(3, 4))[0].sum().backward())


def test_shapes_that_vary_are_compiled_once_they_are_common(passes, caplog):
    lengths = [*range(2, 9), 8, 8]
    check(nn.Linear(3, 2), lambda m: [step(m, torch.randn(2, n, 3)) for n in lengths], compile_after=2)
    assert [runner._blueprint.inputs[0].shape[1] for runner in passes] == [2, 3, 4, 8]
    assert caplog.text.count("shapes vary") == 1


def test_a_seed_repeats_dropout_in_both_passes():
    module, x = compiled(nn.Sequential(nn.Tanh(), nn.Dropout(0.5))), torch.ones(8, 50, requires_grad=True)
    draws = []
    for seed in 1, None, 1:
        if seed:
            torch.manual_seed(seed)
        draws.append(module(x))
    assert torch.equal(draws[0], draws[2])
    assert not torch.equal(draws[0], draws[1])
    assert 0.4 < draws[1].bool().float().mean() < 0.6
    assert torch.equal(torch.autograd.grad(draws[1].sum(), x)[0].bool(), draws[1].bool())


@pytest.mark.usefixtures("kernels")
def test_autocast_and_the_number_of_threads_are_obeyed(passes):
    def script(module):
        with torch.autocast("cpu", torch.bfloat16):
            return step(module, torch.randn(4, 20))

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        check(nn.Linear(20, 18), script, tolerance=3e-2)  # A few roundings to 8 bits.
    finally:
        torch.set_num_threads(before)
    assert (passes[0].machine.precision.name, passes[0].machine.threads) == ("BF16", 3)


def test_what_we_lack_runs_between_nets_or_is_refused(passes, caplog):
    model = nn.Sequential(nn.Linear(4, 6), Doing(lambda x: x.sort()[0].exp().lgamma()), nn.Linear(6, 2))
    check(model, lambda m: [step(m, torch.randn(3, 4)) for _ in range(2)], strict=False)
    assert len(set(passes)) == 3
    assert caplog.text.count("leaves to PyTorch: sort, lgamma") == 1
    with pytest.raises(DemitasseError, match="sort, lgamma"):
        compiled(model)(torch.randn(3, 4))


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, dy):
        return -dy


def writes_through_a_view(x):
    y = x + 1
    y[:, 1:3] += x[:, :2]
    return y


def changes_its_input(x):
    y = x.tanh()
    return y + x.mul_(2)


def stops_midway(x):
    with torch.no_grad():
        y = x.sin()
    return x * y + x.detach().cos()


@pytest.mark.parametrize(
    "code",
    [
        writes_through_a_view,
        changes_its_input,
        stops_midway,
        lambda x: Reversed.apply(x.tanh()).exp(),
        lambda x: x.tanh() if x.exp().sum() > 0 else x,
        lambda x: x[x.tanh() > 0].exp(),
        lambda x: x.double().tanh().float().exp(),
        lambda x: x.tanh() + torch.randn_like(x),
        lambda x: torch.utils.checkpoint.checkpoint(torch.tanh, x.exp(), use_reentrant=False) * x,
        lambda x: (x + 1).zero_(),
        lambda x: x.tanh().to_sparse().to_dense().exp(),
        lambda x: x.exp() + x[:0].sum(),
        lambda x: x.exp() * (torch.where(x.exp() > 1, 2**40, 0) / 2**40),
        lambda x: torch.vmap(torch.tanh)(x.exp()),
    ],
)
def test_unusual_code_gives_what_pytorch_gives(code):
    def script(module):
        leaf = torch.randn(3, 4, requires_grad=True)
        return step(module, x := leaf * 1), x, leaf.grad

    check(Doing(code), script, strict=False)


@pytest.mark.usefixtures("kernels")
def test_changed_weights_are_seen_in_every_mode():
    def script(module):
        x, seen = torch.randn(4, 5), []
        for mode in torch.no_grad, torch.inference_mode, torch.no_grad:
            with mode():
                seen.append(module.eval()(x))
            module.load_state_dict({name: value * 2 for name, value in module.state_dict().items()})
            next(module.parameters()).data = torch.randn(18, 5)
        return seen

    check(small(), script)


@pytest.mark.usefixtures("kernels")
def test_the_kernels_run_on_pytorchs_threads(monkeypatch):
    monkeypatch.setattr(team, "_team", cache(team._Team))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    check(small(), lambda m: step(m, torch.randn(4, 5)))
    assert team._team().size == 1


def train_a_replica(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results, parallel = [], nn.parallel.DistributedDataParallel
    for wrap in parallel, lambda m: compiled(parallel(m, bucket_cap_mb=1)), lambda m: parallel(compiled(m)):
        torch.manual_seed(rank)
        wide = map(nn.Linear, (3, 600, 600, 600), (600, 600, 600, 2))  # Dynamo cuts the graph at each bucket.
        module = wrap(model := nn.Sequential(small(), *wide))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            optimizer.zero_grad()
            step(module, torch.randn(4, 5))
            optimizer.step()
        results.append(model.state_dict())
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=1e-4, atol=1e-4)


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['train_a_replica'](int(sys.argv[2]), sys.argv[3])"
    start = f"import sys; sys.path.append({str(Path(torch_models.__file__).parent)!r}); "
    ranks = [subprocess.Popen([sys.executable, "-P", "-c", start + code, __file__, rank, tmp_path]) for rank in "01"]
    try:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_a_second_derivative_is_refused():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(DemitasseError, match="no second derivatives"):
        torch.autograd.grad(compiled(nn.Tanh())(x).sum(), x, create_graph=True)


@pytest.mark.parametrize(("options", "message"), [({"strcit": True}, '"strict"'), ({"strict": 1}, "cannot be 1")])
def test_wrong_options_are_named(options, message):
    with pytest.raises(DemitasseError, match=message):
        backend.compile_graph(None, [], options=options)
