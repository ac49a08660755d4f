"""The way back to PyTorch: where each tensor of a module's `state_dict` lies in the blobs of a net."""

import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array
from ...proto.record_pb2 import SourceTensor
from .weight import Weight

_PLACES = np.dtype("<i4")


def source_tensors(
    parameters: Mapping[str, Sequence[Weight | Array]], state: Mapping[str, Array] | None = None
) -> list[SourceTensor]:
    """The record of a `state`, or else of the weights' sources. Names that share one array are of a tied tensor."""
    uses: dict[str, list[tuple[str, int, Weight]]] = defaultdict(list)
    for layer, weights in parameters.items():
        for index, weight in enumerate(weights):
            if isinstance(weight, Weight):
                for name in weight.sources:
                    uses[name].append((layer, index, weight))
    state = state or {name: each[0][2].sources[name] for name, each in uses.items()}
    tensors: dict[int, SourceTensor] = {}
    for name, array in state.items():
        if id(array) not in tensors:
            tensors[id(array)] = _located(name, array, uses[name])
        tensors[id(array)].name.append(name)
    return list(tensors.values())


def _located(name: str, array: Array, uses: Sequence[tuple[str, int, Weight]]) -> SourceTensor:
    tensor, held = SourceTensor(shape=array.shape, dtype=array.dtype.name), np.zeros(array.size + 1, bool)
    held[-1] = True  # Where the places of other sources point.
    for layer, index, weight in uses:
        if not held[places := weight.places(name).ravel()].all():
            held[places] = True
            part = tensor.part.add(layer=layer, blob=index, is_sum=weight.factor != 1)
            if not np.array_equal(places, np.arange(array.size, dtype=_PLACES)):
                part.places = zlib.compress(np.diff(places, prepend=0).astype(_PLACES).tobytes())
    if not held.all():
        tensor.content = array.tobytes()
    return tensor


def state_dict(tensors: Sequence[SourceTensor], blobs: Mapping[str, Sequence[Array | None]]) -> dict[str, Array]:
    """The tensors under PyTorch's names, with the values that the blobs of these layers have now."""
    state: dict[str, Array] = {}
    for tensor in tensors:
        for part in tensor.part:
            if part.layer not in blobs:
                fix = "train the net first, if that layer starts afresh, and keep the imported layers' names"
                raise DemitasseError(f'layer "{part.layer}" has no weights', fix=fix)
        try:
            state |= dict.fromkeys(tensor.name, _restored(tensor, blobs))
        except (IndexError, TypeError, ValueError, zlib.error):
            layers = ", ".join(f'"{part.layer}"' for part in tensor.part)
            cause = f'the weights of {layers or "the file"} no longer fit PyTorch\'s "{", ".join(tensor.name)}"'
            raise DemitasseError(cause, expected=f"{tuple(tensor.shape)}", fix="import the changed module") from None
    return state


def _restored(tensor: SourceTensor, blobs: Mapping[str, Sequence[Array | None]]) -> Array:
    size = math.prod(tensor.shape)
    flat = np.frombuffer(tensor.content, tensor.dtype).copy() if tensor.content else np.zeros(size, tensor.dtype)
    for part in tensor.part:
        values = np.ravel(np.asarray(blobs[part.layer][part.blob]))
        values = values / np.asarray(blobs[part.layer][-1]).item() if part.is_sum else values
        if part.places:
            places = np.frombuffer(zlib.decompress(part.places), _PLACES).cumsum()
            flat[places[places >= 0]] = values[places >= 0]
        else:
            flat[:] = values.reshape(size)
    return flat.reshape(tensor.shape)
