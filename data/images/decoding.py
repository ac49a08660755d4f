"""Decoding images so that they match what Caffe gets from OpenCV."""

import contextlib
import functools
import io
import re
import struct
import warnings

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from ...common.errors import DemitasseError, Place, locate, notice
from ...common.limits import IMAGE_PIXELS
from ..source import Array
from .interleaved import from_jpeg, to_array

_COMMON = ("JPEG", "PNG")
_NEVER = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}  # The first two start programs; the rest are stubs.
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".dib", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".gif", ".tif", ".tiff", ".webp", ".jp2", ".j2k", ".avif", ".tga", ".pcx", ".qoi", ".sgi", ".ras", ".dds"),
)
_UNSUPPORTED = {
    "AVIF": rb"....ftypavi[fs]",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|....JXL ",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "PAM": rb"P7\n",
    "DICOM": rb".{128}DICM",
    "SVG": rb"(.{0,3}<.{0,500})?<svg",
    "PDF": rb"%PDF",
    "PostScript": rb"%!PS",
}
"""The signatures of formats that Pillow lacks, or may have been built without."""
_JPEG_START, _JPEG_END, _PNG_START = b"\xff\xd8", b"\xff\xd9", b"\x89PNG\r\n\x1a\n"
_SEGMENT = struct.Struct(">HHBHHB")  # A JPEG's marker and length, and then the fields of a frame's header.
_FRAMES, _SCAN = (0xFFC0, 0xFFC1, 0xFFC2), 0xFFDA
_HARMLESS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, 0xFFE0, *range(0xFFE2, 0xFFF0)}  # Tables, and metadata but EXIF and XMP.
_PNG_DEPTH = 24  # Where the header has the bits of a sample.
_UPRIGHT = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
_UPRIGHT |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}
"""What undoes each orientation of EXIF."""

# Pillow's remarks on metadata name no file, and change no pixel.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")


def decode(content: bytes, *, color: bool | None, node: Place, sample: str) -> Array:
    """Decode an image file to CHW bytes: BGR if `color`, gray if not, and with its own channels if None."""
    if color is not False and (size := _plain_jpeg_size(content)) and (plain := from_jpeg(content, *size)) is not None:
        return plain
    try:
        return _pixels(content, color)
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files.
        problem = error
    bare, exif = _without_metadata(content)
    # Given an end marker, the decoder fills in the missing rows, as it does for Caffe.
    for attempt in [bare] * (bare != content) + [bare + _JPEG_END] * is_jpeg(content):
        try:
            pixels = _pixels(attempt, color, exif)
        except Exception as error:
            problem = error
        else:
            if attempt is not bare:
                notice(locate(f"{sample} is cut short; its missing part is filled in", at=node))
            return pixels
    found, fix = _explained(content, problem)
    raise DemitasseError(f"cannot decode {sample}", at=node, found=found, fix=fix)


def decode_classes(content: bytes, *, node: Place, sample: str) -> Array:
    """Decode a mask to (1, H, W) class numbers: its gray levels of 1, 8 or 16 bits, or its indices into a palette."""
    pixels = decode(content, color=True, node=node, sample=sample)
    with contextlib.suppress(OSError):  # A JPEG that is cut short has its gray levels too.
        image = _open(_without_metadata(content)[0])
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        # A palette of grays only packs a gray image.
        if image.mode.startswith(("1", "I")) or (palette != palette[:, :1]).any():
            return np.atleast_3d(np.asarray(_upright(image, like=image)))[None, :, :, 0]
    if (pixels != pixels[:1]).any():
        fix = "save it as a gray or palette PNG of class numbers, and put the image before the mask in each line"
        raise DemitasseError(f"the mask {sample} has colours, and not class numbers", at=node, fix=fix)
    return pixels[:1]


def packed_colors(image: Array) -> Array:
    """Each pixel of a BGR image as the number 0xrrggbb."""
    return np.asarray(image[0] | image[1].astype(np.int64) << 8 | image[2].astype(np.int64) << 16)


def is_plain(content: bytes, *, color: bool) -> bool:
    """Whether an image that `decode` accepts is a whole JPEG or PNG that needs no converting or turning."""
    with contextlib.suppress(Exception):
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
        whole = content.endswith(_JPEG_END) if image.format == "JPEG" else content[_PNG_DEPTH] == 8
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return whole and upright and image.mode == ("RGB" if color else "L") and "transparency" not in image.info
    return False


def encode(image: Array, *, lossy: bool) -> bytes:
    """A JPEG or a PNG file of gray or BGR bytes."""
    file, picture = io.BytesIO(), Image.fromarray(image[0] if len(image) == 1 else image[::-1].transpose(1, 2, 0))
    picture.save(file, "JPEG" if lossy else "PNG", quality=95, subsampling=0, compress_level=3)
    return file.getvalue()


def is_jpeg(content: bytes) -> bool:
    return content.startswith(_JPEG_START)


def _plain_jpeg_size(content: bytes) -> tuple[int, int] | None:
    """The width and height of a JPEG in 8-bit colour that has no orientation, and nothing unusual in its header.

    Image.open reads the whole header in Python, which would double the time for which an image holds Python's lock.
    """
    start, size = len(_JPEG_START), None
    while is_jpeg(content) and start + _SEGMENT.size <= len(content):
        marker, length, bits, height, width, channels = _SEGMENT.unpack_from(content, start)
        if marker == _SCAN:
            return size
        if marker in _FRAMES and not size and (bits, channels) == (8, 3) and 0 < height * width <= IMAGE_PIXELS.most:
            size = width, height
        elif marker not in _HARMLESS:
            break
        start += 2 + length
    return None


def _pixels(content: bytes, color: bool | None, exif: bytes = b"") -> Array:
    image = _open(content)
    if image.height * image.width > IMAGE_PIXELS.most:  # A file of a few bytes can claim any size.
        raise Image.DecompressionBombError
    image.decodermaxblock = len(content)  # The decoder takes Python's lock again for each block.
    image.load()
    if exif:
        image.info["exif"] = exif
    if color is None:
        mode = "RGBA" if image.mode == "RGBA" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    else:
        mode = "RGB" if color else "L"
    converted = _convert(image, mode)
    # OpenCV turns photographs upright only when it converts.
    picture = converted if color is None else _upright(converted, like=image)
    return np.asarray(picture)[None] if mode == "L" else to_array(picture)


def sixteen_bits(content: bytes) -> Array | None:
    """The upright pixels of a 16-bit gray image that `decode` accepts, which keeps only their high byte."""
    image = _open(_without_metadata(content)[0])
    return np.asarray(_upright(image, like=image)) if image.mode.startswith("I") else None


def _open(content: bytes) -> ImageFile.ImageFile:
    common = content.startswith((_JPEG_START, _PNG_START))
    return Image.open(io.BytesIO(content), formats=_COMMON if common else _formats())


@functools.cache
def _formats() -> list[str]:
    """List Pillow's formats that we allow, those with a signature first. This loads them all, which is slow."""
    Image.init()
    return sorted((name for name in Image.ID if name not in _NEVER), key=lambda name: not Image.OPEN[name][1])


def _upright(image: Image.Image, like: Image.Image) -> Image.Image:
    """Undo the EXIF orientation of `like`. Pillow's exif_transpose fails on a flaw in any other tag."""
    like.load()
    with contextlib.suppress(Exception):  # No orientation, or none that can be read.
        return image.transpose(Image.Transpose[_UPRIGHT[like.getexif()[ExifTags.Base.Orientation]]])
    return image


def _without_metadata(content: bytes) -> tuple[bytes, bytes]:
    """A PNG or JPEG with only the parts that its pixels need, and its EXIF. Pillow refuses flaws in the others too."""
    parts, exif = [], b""
    if content.startswith(_PNG_START):
        start = len(_PNG_START)
        while start + 8 <= len(content):
            size, kind = struct.unpack_from(">I4s", content, start)
            chunk, start = content[start : start + size + 12], start + size + 12
            parts += [] if kind[:1].islower() else [chunk]
            exif = chunk[8:-4] if kind == b"eXIf" else exif
        return b"".join([_PNG_START, *parts]), exif
    if not is_jpeg(content):
        return content, exif
    start = len(_JPEG_START)
    while header := re.match(rb"\xff([\xc0-\xcf\xdb\xdd\xe0-\xef\xfe])(..)", content[start : start + 4], re.DOTALL):
        end = start + 2 + int.from_bytes(header[2])
        segment, start = content[start:end], end
        tells_colours = segment[4:].startswith((b"Adobe", b"JFIF")) and len(segment) >= 16
        parts += [segment] if header[1] < b"\xe0" or tells_colours else []
        exif = segment[4:] if segment[4:].startswith(b"Exif") and not exif else exif
    return b"".join([_JPEG_START, *parts, content[start:]]), exif


class _UnsupportedError(Exception):
    pass


def _convert(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            raise _UnsupportedError("signed or 32-bit pixels, where 8 or 16 bits are supported")
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)  # Dropped anyway; Pillow would warn.
    image = image.convert("RGB") if image.mode == "LAB" else image
    return image if image.mode == mode else image.convert(mode)


def _explained(content: bytes, error: Exception) -> tuple[str, str | None]:
    """What is wrong with a file that cannot be decoded, and the remedy."""
    convert, replace = "convert it to PNG or JPEG", "replace or remove it"
    if isinstance(error, Image.DecompressionBombError):
        return f"more pixels than the limit of {IMAGE_PIXELS.most:,}", IMAGE_PIXELS.fix
    if isinstance(error, _UnsupportedError):
        return str(error), "convert it to PNG, or keep such values in a .npy or HDF5 file"
    if not content:
        return "it is empty", replace
    if not isinstance(error, UnidentifiedImageError):
        decoders_word = isinstance(error, OSError) and not error.errno
        return "a damaged image, or a variant that Pillow cannot read" + f" ({error})" * decoders_word, replace
    for name in filter({"JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "AVIF"}.__contains__, _formats()):
        accepts = Image.OPEN[name][1]
        if accepts and accepts(content[:16]) is True and content[8:12] not in (b"mif1", b"msf1"):
            return f"a {name} file that is damaged, or of a variant that Pillow cannot read", f"{convert}, or {replace}"
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, content, re.DOTALL):
            return f"the format {name}, which is not supported", convert
    return f"{len(content)} bytes in no image format that Pillow knows", replace
