"""`from_torch`: a whole PyTorch module as a net."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_flatten_with_path, tree_map_only

from ...common.errors import DemitasseError
from ...nets.importing.description import Description, describe
from ...nets.importing.state_dict import source_tensors
from ...nets.importing.symbols import Operand, Symbol, cast, dtype_of, source
from ...nets.importing.weight import Weight
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from .tracing import TracedCall, Tracer, table_name, tensors_in
from .translation import Translator, blob_type, to_array


def from_torch(module: Any, *example_inputs: Any, phase: int | None = None, **net_options: Any) -> Net:
    """A net with the layers and a copy of the weights of a `torch.nn.Module`, which Input layers feed.

    The examples are the arguments of its `forward`, of which a last dict gives those by keyword. Only the shapes and
    types of their tensors count. The net does what the module does in its present mode, and by default has that
    `phase`. `net_options` are those of `Net`. `backward` takes the outputs' gradients, and needs no loss.
    """
    by_keyword = bool(example_inputs) and isinstance(example_inputs[-1], Mapping)
    args, kwargs = (example_inputs[:-1], example_inputs[-1]) if by_keyword else (example_inputs, {})
    description = describe_module(module, args, kwargs)
    description.spec.force_backward = True
    return description.net((pb.TRAIN if module.training else pb.TEST) if phase is None else phase, **net_options)


def describe_module(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Description:
    """The module as a net. The sources of its weights have their names in `state_dict`, and share its memory.

    Inputs are named after the arguments of `forward`, and outputs by their keys, or else "output", "output_1"...
    """
    if not isinstance(module, torch.nn.Module):
        raise DemitasseError("cannot import this", found=type(module).__name__, expected="a torch.nn.Module")
    inputs, calls, outputs = _trace(module, args, kwargs)
    named = {name: x for name, x in module.state_dict(keep_vars=True).items() if isinstance(x, torch.Tensor)}
    state = {id(tensor): (name, tensor) for name, tensor in reversed(named.items())}
    weights: dict[int, Weight] = {}

    def stored(tensor: Any, as_weight: bool) -> Operand:
        if id(tensor) in state and tensor.is_floating_point() and (as_weight or isinstance(tensor, torch.nn.Parameter)):
            return weights.setdefault(id(tensor), Weight.of(state[id(tensor)][0], to_array(tensor)))
        return cast(array := to_array(tensor), dtype_of(array))

    translator = Translator(stored)
    symbols: list[Symbol] = []
    for name, tensor in inputs.items():
        symbols.append(source(name, tuple(tensor.shape), blob_type(tensor)))
        translator.hold(tensor, symbols[-1])
    try:
        translator.add(calls)
    except DemitasseError as error:
        later = (call.name for call in calls if not table_name(call.op) and _reads_floats(call))
        raise DemitasseError(
            "the module has operators that cannot be imported",
            found=", ".join(dict.fromkeys([error.cause, *later])),
            fix='torch.compile(module, backend="demitasse") leaves such operators to PyTorch',
        ) from None
    results = [translator.operand(tensor, differentiating=True) for tensor in outputs.values()]
    description = describe(type(module).__name__, symbols, results, list(outputs))
    arrays = {key: to_array(tensor) for key, (_, tensor) in state.items()}
    description.tensors = source_tensors(description.parameters, {name: arrays[id(x)] for name, x in named.items()})
    frozen = {name for name, tensor in state.values() if not tensor.requires_grad}
    for layer in description.spec.layer:
        _settle(layer, description.parameters.get(layer.name, []), frozen, module.training)
    return description


def _reads_floats(call: TracedCall) -> bool:
    return any(x.is_floating_point() for x in tensors_in(call.arguments))


def _settle(layer: pb.NodeParameter, weights: Sequence[object], frozen: set[str], training: bool) -> None:
    """Fix the weights that PyTorch would not train. In a module that is not training, batch norm follows the phase."""
    if layer.type == "BatchNorm":
        if not training:
            layer.batch_norm_param.ClearField("use_global_stats")
        return
    for index, weight in enumerate(weights):
        if isinstance(weight, Weight) and frozen.issuperset(weight.sources):
            layer.param.extend(pb.ParamSpec() for _ in range(len(layer.param), index + 1))
            layer.param[index].lr_mult = 0


def _trace(
    module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], list[TracedCall], dict[str, Any]]:
    """The fake inputs, the calls and the outputs. They come from a copy, in case the module keeps what it computes."""
    module = copy.deepcopy(module, {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())})
    scopes = [""]
    for name, part in module.named_modules():
        part.register_forward_pre_hook(lambda *_, name=name: scopes.append(name))
        part.register_forward_hook(lambda *_: scopes.__delitem__(-1))
    try:
        bound = inspect.signature(module.forward).bind(*args, **kwargs)
    except TypeError as error:
        raise DemitasseError("the examples do not fit the module's forward", found=str(error)) from None
    tracer = Tracer(lambda: scopes[-1])
    with FakeTensorMode(allow_non_fake_inputs=True), torch.enable_grad():
        fake = tree_map_only(torch.Tensor, lambda x: torch.empty(x.shape, dtype=x.dtype), bound.arguments)
        bound.arguments.update(fake)
        if not (inputs := _named(fake, "input")):
            raise DemitasseError("the examples hold no tensor", fix="give PyTorch tensors, as the module takes them")
        try:
            with tracer.recording():
                result = module(*bound.args, **bound.kwargs)
        except Exception as error:  # The module's own code may raise anything.
            fix = "check the examples. The module's course, and its shapes, must not depend on their values"
            found = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise DemitasseError("cannot trace the module", found=found, fix=fix) from error
    if not (outputs := _named(result, "output", taken=inputs)):
        raise DemitasseError("the module returns no tensor", found=type(result).__name__)
    return inputs, tracer.calls, outputs


def _named(tree: object, default: str, taken: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The tensors in nested containers, each under the last key on the way to it, with a number if that repeats."""
    named: dict[str, Any] = {}
    for path, leaf in tree_flatten_with_path(tree)[0]:
        if isinstance(leaf, torch.Tensor):
            keys = (getattr(step, "key", getattr(step, "name", None)) for step in reversed(path))
            stem = next((key for key in keys if isinstance(key, str)), default)
            names = (f"{stem}_{number}" if number else stem for number in count())
            named[next(name for name in names if name not in named and name not in (taken or ()))] = leaf
    return named
