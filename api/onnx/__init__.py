"""Models to and from other frameworks: `to_onnx` writes a net as ONNX, and `from_onnx` does the reverse."""

from importlib.util import find_spec

from ...common.errors import DemitasseError

if missing := [name for name in ("onnx", "safetensors", "huggingface_hub") if not find_spec(name)]:
    raise DemitasseError(f"import and export need {', '.join(missing)}", fix='pip install "demitasse[onnx]"')

from .exporter.model import to_onnx
from .importer.graph import from_onnx
from .importer.model_files import read_model

__all__ = ["from_onnx", "read_model", "to_onnx"]
