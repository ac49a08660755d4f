"""`from_torch`: a module's layers, weights and names."""

import numpy as np
import pytest

import demitasse
from demitasse import DemitasseError

torch = pytest.importorskip("torch")
from torch_models import KINDS, Doing, make  # noqa: E402

from demitasse.api.torch.module import describe_module  # noqa: E402
from demitasse.nets.importing.weight import Weight  # noqa: E402

nn = torch.nn


@pytest.mark.parametrize("kind", KINDS)
def test_a_net_gives_the_outputs_and_gradients_of_its_module_at_any_batch(kind):
    model, batch = make(kind)
    description = describe_module(model, [batch(2)], {})
    description.spec.force_backward = True
    net, x = description.net(demitasse.TEST, engine="reference"), batch(3)
    net.blobs[net.inputs[0]].reshape(*x.shape)
    y = model(x)
    np.testing.assert_allclose(net.forward(**{net.inputs[0]: x.numpy()})["output"], y.detach(), rtol=1e-4, atol=1e-4)
    y.backward(dy := torch.randn_like(y))
    net.backward(output=dy.numpy())
    gradients = {name: np.full(tensor.shape, np.nan, np.float32) for name, tensor in model.state_dict().items()}
    for layer, weights in description.parameters.items():
        for weight, blob in zip(weights, net.params[layer], strict=True):
            if isinstance(weight, Weight):
                weight.write_back(blob.diff, gradients)
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(gradients[name], parameter.grad, atol=1e-4 * max(1, parameter.grad.abs().max()))


@pytest.mark.parametrize("kind", ["vit", "gpt"])
def test_attention_splits_projections_into_heads_by_itself(kind):
    model, batch = make(kind)
    first = next(layer for layer in describe_module(model, [batch(2)], {}).spec.layer if layer.type == "Attention")
    assert first.attention_param.num_heads == 2


def test_stochastic_depth_does_nothing_in_a_test():
    module, x = Doing(lambda x: x * x.new_empty(50, 1).bernoulli_(0.8).div_(0.8)), np.ones((50, 2), np.float32)
    for phase, values in (demitasse.TRAIN, [0, 1.25]), (demitasse.TEST, [1]):
        net = demitasse.from_torch(module, torch.ones(50, 2), phase=phase, engine="reference", seed=0)
        np.testing.assert_allclose(np.unique(net.forward(x=x)["output"]), values, rtol=1e-6)


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.5), nn.Linear(6, 2))
        self.body[0].requires_grad_(False)

    def forward(self, features, scale=1.0, shift=None):
        self.kept = self.body(features) * scale
        return {"scores": self.kept + shift}


def test_names_modes_and_frozen_weights_carry_over():
    model = Named()
    net = demitasse.from_torch(model, torch.zeros(3, 4), {"shift": torch.zeros(3, 2), "scale": 2}, engine="reference")
    assert (net.inputs, net.outputs, net.phase) == (["features", "shift"], ["scores"], demitasse.TRAIN)
    assert list(net.params) == ["body.0", "body.1", "body.1.scale", "body.3"]
    assert [blob.lr_mult for name in ("body.0", "body.3") for blob in net.params[name]] == [0, 0, 1, 1]
    assert net.layer_dict["body.2"].type == "Dropout"
    assert not hasattr(model, "kept")
    assert model.body[1].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("module", "examples", "message"),
    [
        (Doing(lambda x: x.sort()[0].lgamma()), [torch.ones(3)], "found: +sort, lgamma"),
        (Doing(lambda x: x if x.sum() > 0 else -x), [torch.ones(3)], "must not depend on their values"),
        (Doing(torch.relu), [torch.ones(3, dtype=torch.float64)], "float64 is not supported"),
        (Doing(torch.relu), [], "do not fit"),
        (Doing(torch.relu), [np.ones(3)], "hold no tensor"),
        (torch.relu, [torch.ones(3)], "torch.nn.Module"),
    ],
)
def test_what_cannot_be_imported_is_named(module, examples, message):
    with pytest.raises(DemitasseError, match=message):
        demitasse.from_torch(module, *examples)
