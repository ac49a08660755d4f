"""Plain data as JSON: None, numbers, text, bytes and NumPy arrays, in lists, tuples and dictionaries.

Unlike a pickle, it runs no code as it is read, so it also serves for state in snapshots.
"""

import io
import json
from typing import Any

import numpy as np

_CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}


def encode(value: object) -> bytes:
    return json.dumps(_tagged(value)).encode()


def decode(message: bytes) -> object:
    return json.loads(message, object_hook=_untagged)


def _tagged(value: object) -> object:
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.ndarray):
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return {"array": file.getvalue().hex()}
    for tag, kind in _CONTAINERS.items():
        if isinstance(value, list | tuple | dict) and isinstance(value, kind):
            return {tag: list(map(_tagged, value.items() if isinstance(value, dict) else value))}
    return value.item() if isinstance(value, np.generic) else value


def _untagged(tagged: dict[str, Any]) -> object:
    ((tag, content),) = tagged.items()
    if tag == "array":
        return np.load(io.BytesIO(bytes.fromhex(content)), allow_pickle=False)
    return bytes.fromhex(content) if tag == "bytes" else _CONTAINERS[tag](content)
