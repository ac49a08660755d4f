"""Keeping the names of the files that commands write true to their content."""

from collections.abc import Sequence
from pathlib import Path

from ..common.files import StrPath
from ..data.images.decoding import EXTENSIONS
from ..proto import DemitasseError

_OF_FORMATS = {
    *EXTENSIONS,
    *(".heic", ".jxl", ".exr", ".ico", ".svg", ".pdf", ".eps", ".dot", ".gv", ".html", ".htm", ".md", ".py"),
    *(".npy", ".npz", ".h5", ".hdf5", ".hdf", ".mat", ".nc", ".pkl", ".pickle", ".parquet", ".arrow", ".feather"),
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml", ".xls", ".xlsx", ".ods"),
    *(
        ".prototxt",
        ".pbtxt",
        ".caffemodel",
        ".solverstate",
        ".binaryproto",
        ".onnx",
        ".onnxtxt",
        ".ort",
        ".safetensors",
    ),
    *(".pt", ".pth", ".ckpt", ".tflite", ".keras", ".mlmodel", ".engine", ".gguf", ".tfrecord", ".leveldb", ".sqlite"),
    *(".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".zst", ".7z"),
}


def output_format(path: StrPath, written: Sequence[str]) -> str:
    """Which of the extensions that can be written a name asks for. One that means no format gets the first."""
    extension = Path(path).suffix.lower()
    if extension in written:
        return extension
    if extension in _OF_FORMATS:
        expected = f"a name that ends in {', '.join(written)}"
        raise DemitasseError(f"this command cannot write a {extension} file", at=path, expected=expected)
    return written[0]


def check_folder_name(path: StrPath, content: str) -> None:
    """Refuse to make a folder under the name of a file of some format."""
    if (extension := Path(path).suffix.lower()) in _OF_FORMATS and not Path(path).is_dir():
        cause = f"this command writes a folder with {content}, not a {extension} file"
        raise DemitasseError(cause, at=path, fix="name a folder")
