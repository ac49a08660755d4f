"""Gathering the calls of some of a graph's nodes into one net."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from ...kernels.codegen.kernel import Precision
from ...nets.importing import moves
from ...nets.importing.description import describe
from ...nets.importing.symbols import Operand, Symbol, layers_for, name_layers, source
from ...nets.importing.weight import Weight
from ...proto import caffe_pb2 as pb
from .runner import Blueprint, Terminal
from .translation import blob_type, storage_of


class Part:
    """The tensors from PyTorch that a net reads.

    Tensors of the `image_ranks` have their channels second, and others their features last.
    """

    def __init__(self, image_ranks: Collection[int], requires_grad: Callable[[Any], bool]) -> None:
        self._image_ranks, self._requires_grad = image_ranks, requires_grad
        self.autocast: bool | None = None
        """Whether its products are under autocast, once it has any."""
        self.updates: set[int] = set()
        """The storages of the statistics that it updates."""
        self._norms: list[tuple[Any, Operand]] = []
        self._inputs: dict[int, tuple[Any, Symbol, Operand]] = {}
        self._weights: dict[int, tuple[Any, Weight]] = {}

    @property
    def reads(self) -> set[int]:
        """The storages."""
        return {storage_of(tensor) for tensor, *_ in (*self._inputs.values(), *self._weights.values())}

    def input(self, tensor: Any) -> Operand:
        if id(tensor) not in self._inputs:
            shape, name = tuple(tensor.shape), f"input {len(self._inputs)}"
            if self._has_features_last(tensor):
                moved = (shape[0], shape[-1], *shape[1:-1])
                symbol = source(name, moved + (1,) * (4 - len(moved)), blob_type(tensor))
                x = moves.transpose(moves.reshape(symbol, moved), [0, *range(2, len(shape)), 1])
                name_layers([x], name + "/features")
            else:
                x = symbol = source(name, shape, blob_type(tensor))
            self._inputs[id(tensor)] = tensor, symbol, x
        return self._inputs[id(tensor)][2]

    def weight(self, tensor: Any) -> Weight:
        """Its values are zeros that take no memory. The true ones come with each pass."""
        if id(tensor) not in self._weights:
            blob_type(tensor)
            self._weights[id(tensor)] = (
                tensor,
                Weight.of(f"weight {len(self._weights)}", np.zeros(tensor.shape, np.float32)),
            )
        return self._weights[id(tensor)][1]

    def add_norm(self, statistics: Sequence[Any], result: Any, values: Operand) -> None:
        """Note a batch norm, which must update its statistics even if nothing reads its result."""
        self.updates.update(map(storage_of, statistics))
        self._norms.append((result, values))

    def finish(self, results: Sequence[tuple[Any, Operand, bool]]) -> tuple[Blueprint, list[Any]]:
        """The net for these tensors, each with its values and whether it requires a gradient; and what it takes."""
        needed = set(layers_for(y for _, y, _ in results))
        results = [
            *results,
            *((x, y, False) for x, y in self._norms if isinstance(y, Symbol) and y.layer not in needed),
        ]
        outputs = [self._terminal(f"output {i}", x, grad, True) for i, (x, _, grad) in enumerate(results)]
        values = [
            moves.transpose(y, [0, -1, *range(1, len(y.shape) - 1)]) if terminal.channels_last else y
            for terminal, (_, y, _) in zip(outputs, results, strict=True)
        ]
        name_layers(values, "output")
        needed = set(layers_for(values))
        fed = {symbol: tensor for tensor, symbol, _ in self._inputs.values() if symbol.layer in needed}
        description = describe("torch", list(fed), values, [each.name for each in outputs], as_traced=True)
        layers = description.spec.layer
        trains = any(each.requires_grad for each in outputs) or any(map(_needs_training, layers))
        description.spec.state.phase = pb.TRAIN if trains else pb.TEST

        inputs = {symbol.layer.name: tensor for symbol, tensor in fed.items()}
        used = {
            name
            for each in description.parameters.values()
            for x in each
            if isinstance(x, Weight)
            for name in x.sources
        }
        sources = {weight.name: tensor for tensor, weight in self._weights.values() if weight.name in used}
        blueprint = Blueprint(
            description,
            [self._terminal(name, x, self._requires_grad(x), True) for name, x in inputs.items()],
            [self._terminal(name, x, self._requires_grad(x), False) for name, x in sources.items()],
            outputs,
            Precision.BF16 if self.autocast else Precision.FP32,
            torch.get_num_threads(),
        )
        return blueprint, [*inputs.values(), *sources.values()]

    def _has_features_last(self, tensor: Any) -> bool:
        return bool(tensor.is_floating_point()) and tensor.ndim > 2 and tensor.ndim not in self._image_ranks

    def _terminal(self, name: str, tensor: Any, requires_grad: bool, is_blob: bool) -> Terminal:
        moved = is_blob and self._has_features_last(tensor)
        return Terminal(name, tuple(tensor.shape), tensor.stride(), tensor.dtype, requires_grad, moved)


def _needs_training(layer: pb.NodeParameter) -> bool:
    uses_batch = layer.type == "BatchNorm" and not layer.batch_norm_param.use_global_stats
    return uses_batch or layer.type == "Dropout" or bool(layer.attention_param.dropout_ratio)
