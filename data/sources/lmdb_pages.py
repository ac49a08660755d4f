"""Checking the pages of an LMDB file before the library follows them.

The library trusts every offset in the file that it has mapped, so one damaged byte can kill the process.
Version 3 of the `lmdb` package still crashes on a bad node offset, value size, child number or page kind.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

# These are the structures of the format's version 1 on 64-bit, little-endian machines, which is what Caffe writes.
_SIGNATURE = struct.pack("<II", 0xBEEFC0DE, 1)
_PAGE = struct.Struct("<Q2xHH2x")  # Its number, its kind, and the end of the nodes' offsets that follow.
_META = struct.Struct("<40xI44x4xH34xQ8xQ")  # The page size; the main tree's flags and root; the transaction.
_NODE = struct.Struct("<IHH")  # The value's size and flags, or a child's number; then the size of the key.
_BRANCH, _LEAF, _ON_OWN_PAGES, _DATABASE = 1, 2, 1, 2
_DATABASE_BYTES = 48
_MOST_DEPTH = 32


class DamagedPageError(Exception):
    pass


class NestedDatabaseError(DamagedPageError):
    """The page is sound, but holds a named database where we expect a record."""


def checked_leaves(file: BinaryIO) -> Iterator[int]:
    """Check the tree from left to right, giving the number of records in each leaf. Other versions give nothing."""
    start = os.pread(file.fileno(), _META.size, 0)
    if len(start) < _META.size or start[_PAGE.size :][: len(_SIGNATURE)] != _SIGNATURE:
        return
    page_size, length = _META.unpack(start)[0], os.fstat(file.fileno()).st_size
    seen = set()

    def read(number: int) -> bytes:
        if number in seen or (number + 1) * page_size > length:
            raise DamagedPageError(number)
        seen.add(number)
        return os.pread(file.fileno(), page_size, number * page_size)

    def visit(number: int, depth: int) -> Iterator[int]:
        page = read(number)
        own_number, kind, end = _PAGE.unpack_from(page)
        if own_number != number or kind not in (_BRANCH, _LEAF) or not _PAGE.size < end <= page_size or not depth:
            raise DamagedPageError(number)
        offsets = struct.unpack_from(f"<{(end - _PAGE.size) // 2}H", page, _PAGE.size)
        if len(offsets) < 1 + (kind == _BRANCH) or min(offsets) < end or max(offsets) + _NODE.size > page_size:
            raise DamagedPageError(number)
        children = []
        for offset in offsets:
            size, flags, key_size = _NODE.unpack_from(page, offset)
            value = offset + _NODE.size + key_size
            if kind == _BRANCH:
                children.append(size | flags << 32)
                fits = value <= page_size
            elif flags == _ON_OWN_PAGES:
                first = int.from_bytes(page[value : value + 8], "little")
                fits = value + 8 <= page_size and first * page_size + _PAGE.size + size <= length
            elif flags == _DATABASE and size == _DATABASE_BYTES:
                raise NestedDatabaseError(number)
            else:
                fits = not flags and value + size <= page_size
            if not fits:
                raise DamagedPageError(number)
        if kind == _LEAF:
            yield len(offsets)
        for child in children:
            yield from visit(child, depth - 1)

    if page_size < _META.size:
        raise DamagedPageError(0)
    _, flags, root, _ = max((_META.unpack_from(read(number)) for number in (0, 1)), key=lambda meta: meta[-1])
    if not flags:  # Trees with several values to a key have other kinds of page.
        yield from visit(root, _MOST_DEPTH)
