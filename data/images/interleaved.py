"""Passing colour images between Pillow and NumPy without holding Python's lock.

Pillow keeps red, green, blue and a fourth byte side by side. `np.asarray` and `Image.fromarray` repack those with the
lock held, which takes longer than all else that a decoding thread needs it for. Here the bytes keep their order.
"""

import numpy as np
from PIL import Image

from ..source import Array


def to_array(picture: Image.Image) -> Array:
    """A copy of a picture of four bytes a pixel, seen as CHW: in BGR order or, if it has alpha, BGRA."""
    planes, canvas = _blank(*picture.size)
    canvas.im.paste(picture.im, (0, 0, *picture.size))  # Image.paste would convert it, and then paste into a copy.
    return planes[[2, 1, 0, 3]] if picture.mode == "RGBA" else planes[2::-1]


def from_jpeg(content: bytes, width: int, height: int) -> Array | None:
    """Decode a colour JPEG of this size straight into such an array. Gives None if the file has any flaw."""
    planes, canvas = _blank(width, height)
    try:
        canvas.frombytes(content, "jpeg", "RGB", "")
    except ValueError:
        return None
    return planes[2::-1] if canvas.readonly else None  # Otherwise Pillow has written to a copy.


def as_picture(image: Array) -> Image.Image | None:
    """A picture that shares the memory of a BGR image, if that was made here or is a crop of such a one."""
    memory, (channels, height, width), (between, down, across) = image.base, image.shape, image.strides
    if not (isinstance(memory, np.ndarray) and memory.flags.c_contiguous and memory.dtype == image.dtype == np.uint8):
        return None
    if (channels, between, across) != (3, -1, 4) or down < 4 * width:
        return None
    rest = memory.reshape(-1)[image[2].ctypes.data - memory.ctypes.data :]
    return _mapped(rest, (width, height), down) if len(rest) >= height * down else None


def _blank(width: int, height: int) -> tuple[Array, Image.Image]:
    """New memory, as four planes and as a picture."""
    memory = np.empty((height + 1, width, 4), np.uint8)  # Pillow maps only whole rows, also for a crop at the bottom.
    return memory[:-1].transpose(2, 0, 1), _mapped(memory, (width, height), 4 * width)


def _mapped(memory: Array, size: tuple[int, int], row_bytes: int) -> Image.Image:
    return Image.frombuffer("RGBX", size, memory, "raw", "RGBX", row_bytes, 1)
