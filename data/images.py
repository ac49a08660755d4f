"""Decoding images so that they match what Caffe gets from OpenCV."""

import contextlib
import io
from typing import TYPE_CHECKING

import numpy as np

from ..proto import DemitasseError, locate, notice
from ..proto.errors import Place
from ..proto.limits import IMAGE_PIXELS
from .source import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more, some of which start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000")
EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".ppm", ".pgm", ".gif", ".tif", ".tiff", ".webp", ".jp2")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_PNG_DEPTH = 24  # Where the header has the bits of a sample.


def decode(content: bytes, *, color: bool | None, node: Place, sample: str) -> Array:
    """Decode an image file to CHW bytes: BGR if `color`, gray if not, and with its own channels if None."""
    try:
        return _pixels(content, color)
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files.
        problem = str(error)
    if is_jpeg(content):
        # Given an end marker, the decoder fills in the missing rows, as it does for Caffe.
        try:
            pixels = _pixels(content + _JPEG_END, color)
        except Exception as error:
            problem = str(error)
        else:
            notice(locate(f"{sample} is cut short; its missing part is filled in", at=node))
            return pixels
    if problem.startswith("cannot identify"):
        problem = f"{len(content)} bytes that are not an image" if content else "it is empty"
    elif "decompression bomb" in problem:
        problem = f"more pixels than the limit of {IMAGE_PIXELS.most:,}"
    raise DemitasseError(f"cannot decode {sample}", at=node, found=problem, fix="replace or remove it")


def is_plain(content: bytes, *, color: bool) -> bool:
    """Whether an image that `decode` accepts is a whole JPEG or PNG that needs no converting or turning."""
    from PIL import ExifTags, Image

    with contextlib.suppress(Exception):
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
        whole = content.endswith(_JPEG_END) if image.format == "JPEG" else content[_PNG_DEPTH] == 8
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return whole and upright and image.mode == ("RGB" if color else "L") and "transparency" not in image.info
    return False


def encode(image: Array, *, lossy: bool) -> bytes:
    """A JPEG or a PNG file of gray or BGR bytes."""
    from PIL.Image import fromarray

    file, picture = io.BytesIO(), fromarray(image[0] if len(image) == 1 else image[::-1].transpose(1, 2, 0))
    picture.save(file, "JPEG" if lossy else "PNG", quality=95, subsampling=0, compress_level=3)
    return file.getvalue()


def is_jpeg(content: bytes) -> bool:
    return content.startswith(_JPEG_START)


def _pixels(content: bytes, color: bool | None) -> Array:
    from PIL import Image, ImageOps

    image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.height * image.width > IMAGE_PIXELS.most:  # A file of a few bytes can claim any size.
        raise Image.DecompressionBombError("decompression bomb")
    image.load()
    if color is None:
        mode = "RGBA" if image.mode == "RGBA" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    else:
        mode = "RGB" if color else "L"
        ImageOps.exif_transpose(image, in_place=True)  # OpenCV turns photographs upright only when it converts.
    pixels = np.asarray(_convert(image, mode))
    return pixels[None] if mode == "L" else pixels.transpose(2, 0, 1)[[2, 1, 0, 3][: len(mode)]]


def _convert(image: "Image", mode: str) -> "Image":
    from PIL.Image import fromarray

    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            raise ValueError("32-bit pixels, where 8 or 16 bits are supported")
        image = fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)  # Dropped anyway; Pillow would warn.
    return image if image.mode == mode else image.convert(mode)
