"""Plain data between ranks, as JSON: None, numbers, text and bytes, in lists, tuples and dictionaries."""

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
    for tag, kind in _CONTAINERS.items():
        if isinstance(value, list | tuple | dict) and isinstance(value, kind):
            return {tag: list(map(_tagged, value.items() if isinstance(value, dict) else value))}
    return value.item() if isinstance(value, np.generic) else value


def _untagged(tagged: dict[str, Any]) -> object:
    ((tag, content),) = tagged.items()
    return bytes.fromhex(content) if tag == "bytes" else _CONTAINERS[tag](content)
