"""Checking that the name of a file or folder to be written suits its format."""

from collections.abc import Sequence
from pathlib import Path

from ..common.errors import DemitasseError
from ..common.files import StrPath

_OTHER_FORMATS = """
    .heic .jxl .exr .ico .svg .pdf .eps .dot .gv .html .htm .md .py
    .npy .npz .h5 .hdf5 .hdf .mat .nc .pkl .pickle .parquet .arrow .feather
    .txt .csv .tsv .json .jsonl .xml .yaml .yml .toml .xls .xlsx .ods
    .prototxt .pbtxt .caffemodel .solverstate .binaryproto .onnx .onnxtxt .ort .safetensors
    .pt .pth .ckpt .tflite .keras .mlmodel .engine .gguf .tfrecord .leveldb .sqlite
    .zip .gz .tgz .tar .bz2 .xz .zst .7z
"""


def output_format(path: StrPath, written: Sequence[str], *, guess: bool = True) -> str:
    """Choose among the extensions that can be written. With `guess`, a name that means no format gets the first."""
    extension = Path(path).suffix.lower()
    if extension in written:
        return extension
    if guess and not _names_a_format(extension):
        return written[0]
    cause = f"this command cannot write a {extension} file" if guess else "cannot tell the format from the name"
    raise DemitasseError(cause, at=path, expected=f"a name that ends in {' or '.join(written)}")


def check_folder_name(path: StrPath, content: str) -> None:
    """Refuse to make a folder under the name of a file of some format."""
    if _names_a_format(extension := Path(path).suffix.lower()) and not Path(path).is_dir():
        cause = f"this command writes a folder with {content}, not a {extension} file"
        raise DemitasseError(cause, at=path, fix="name a folder")


def _names_a_format(extension: str) -> bool:
    from ..data.images.decoding import EXTENSIONS

    return extension in EXTENSIONS or extension in _OTHER_FORMATS.split()
