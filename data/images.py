"""Decoding images so that they match what Caffe gets from OpenCV."""

import io
from typing import TYPE_CHECKING

import numpy as np

from ..proto import DemitasseError, locate, notice
from ..proto.errors import Place
from .source import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more, some of which start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000")
EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".ppm", ".pgm", ".gif", ".tif", ".tiff", ".webp", ".jp2")
MAX_PIXELS = 150_000_000  # A file of a few kilobytes can claim any size.
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


def decode(content: bytes, *, color: bool | None, node: Place, sample: str) -> Array:
    """Decode an image file to CHW bytes: BGR if `color`, gray if not, and with its own channels if None."""
    try:
        return _pixels(content, color)
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files.
        problem = str(error)
    if content.startswith(_JPEG_START):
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
        problem = f"more pixels than the limit of {MAX_PIXELS:,}"
    raise DemitasseError(f"cannot decode {sample}", at=node, found=problem, fix="replace or remove it")


def _pixels(content: bytes, color: bool | None) -> Array:
    from PIL import Image, ImageOps

    image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.height * image.width > MAX_PIXELS:
        raise ValueError(f"{image.height}x{image.width} pixels, where the limit is {MAX_PIXELS:,}")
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
