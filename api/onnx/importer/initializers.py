"""Telling a model's weights from its other constants, which ONNX stores alike."""

import re

import numpy as np
import onnx

from ....kernels.ir.layout import Array

_FIXED_NAME = re.compile(r"(^|[._/])(\w*mask|pe|inv_freq|(cos|sin)(_cached)?|mean|std)(_\d+)?$")


def stated_to_learn(graph: onnx.GraphProto) -> dict[str, bool]:
    """For the initializers whose origin PyTorch's newer exporter has noted: whether a parameter went into them."""
    notes = {each.key: each.value for each in graph.metadata_props}
    signature = str(notes.get("pkg.torch.export.ExportedProgram.graph_signature", ""))
    stated = {name: kind == "PARAMETER" for kind, name in re.findall(r": (\w+) target='(.*?)'", signature)}
    parameters = {name for name, learns in stated.items() if learns}
    for value in graph.value_info if stated else ():
        for note in value.metadata_props:
            if note.key == "pkg.onnxscript.optimizer.folded_from":
                stated.setdefault(value.name, not parameters.isdisjoint(re.findall("'(.*?)'", str(note.value))))
    return stated


def looks_learned(name: str, values: Array) -> bool:
    """Whether floats of unknown origin are weights, rather than a number, a mask, or a table of sines and cosines."""
    if values.size < 2 or _FIXED_NAME.search(name):
        return False
    low, high = values.min(), values.max()
    return bool(low > -1e4 and high < 1e4 and not (-1 <= low < high == 1 and (values == 0).any()))


def is_uniform(values: Array) -> bool:
    return values.size > 0 and bool(np.all(values == values.flat[0]))
