"""Writing trained weights as safetensors, under the names of the PyTorch module that they came from."""

from collections.abc import Sequence

import safetensors.numpy

from ....common.errors import DemitasseError
from ....nets.deploy.record import read_tensors
from ....nets.importing.state_dict import state_dict
from ....nets.weights.files import read_arrays


def to_safetensors(weights: Sequence[str]) -> bytes:
    """The content of the file, from files of weights of which later ones override earlier ones."""
    blobs = {name: arrays for path in weights for name, arrays in read_arrays(path).items()}
    if not (tensors := next(filter(None, map(read_tensors, reversed(weights))), None)):
        fix = "export to .onnx. If the net did come from PyTorch, give --weights IMPORTED,TRAINED"
        raise DemitasseError("these weights do not say which PyTorch tensors they are", at=weights[-1], fix=fix)
    return safetensors.numpy.save(state_dict(tensors, blobs), metadata={"format": "pt"})
