"""The source of a TextData layer: a table's texts, as the numbers of their tokens."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.errors import DemitasseError, Place
from ...common.files import read_text, resolve_path
from ...proto import caffe_pb2 as pb
from ..source import Array, Indices, Samples, SampleSource
from .lists import normal_form
from .tables import read_table
from .targets import chosen_part, read_targets

_PADDING = "[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>"


def tokenizers_library() -> Any:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # Its threads would compete with the kernels'.
    try:
        import tokenizers
    except ImportError:
        raise DemitasseError("reading text needs tokenizers", fix='pip install "demitasse[text]"') from None
    return tokenizers


class Tokenizer:
    """Turns each text into `length` tokens, by cutting or padding its end. `content` is that of a tokenizer.json."""

    def __init__(self, content: str, length: int | None, at: Place) -> None:
        library = tokenizers_library()
        try:
            self._inner = inner = library.Tokenizer.from_str(content)
        except Exception as error:  # The library raises nothing more specific.
            raise DemitasseError("this is not a tokenizer.json", at=at, found=str(error)[:200]) from None
        pads = [inner.padding["pad_token"]] if inner.padding else []
        pad = next((token for token in (*pads, *_PADDING) if inner.token_to_id(token) is not None), None)
        if pad is None:
            raise DemitasseError("the tokenizer has no token to pad with", at=at, expected=" or ".join(_PADDING))
        self.pad: int = inner.token_to_id(pad)
        self.words: int = max(inner.get_vocab().values()) + 1
        inner.no_padding()
        inner.no_truncation()
        if length is not None:
            if length <= inner.num_special_tokens_to_add(False):
                raise DemitasseError(f"a length of {length} leaves no room for the text's own tokens", at=at)
            inner.enable_padding(pad_id=self.pad, pad_token=pad, length=length)
            inner.enable_truncation(length)

    def __call__(self, texts: Sequence[str]) -> Array:
        return np.array([each.ids for each in self._inner.encode_batch(list(map(normal_form, texts)))], np.float32)

    def lengths(self, texts: Sequence[str]) -> Array:
        return np.array([len(each) for each in self._inner.encode_batch(list(texts))])

    @property
    def content(self) -> str:
        """A tokenizer.json that cuts and pads as this one does."""
        return str(self._inner.to_str())


def tokenizer_of(node: pb.NodeParameter) -> Tokenizer:
    path = resolve_path(node.text_data_param.tokenizer, node, "text_data_param.tokenizer")
    return Tokenizer(read_text(path, "tokenizer"), node.text_data_param.length, path)


class Texts(SampleSource):
    images = False

    def __init__(self, node: pb.NodeParameter) -> None:
        if not (node.target_param.input_column and node.target_param.column):
            raise DemitasseError("target_param must name an input_column and a column", at=node, field="target_param")
        self._table = table = read_table(resolve_path(node.text_data_param.source, node, "text_data_param.source"))
        self._texts, self._tokenizer = table.filled(node.target_param.input_column), tokenizer_of(node)
        targets = read_targets(table, node)
        self._rows = chosen_part(node, self._texts, targets)
        self._targets, self.size = targets[:, 0] if targets.shape[1] == 1 else targets, len(self._rows)

    def read(self, indices: Indices) -> Samples:
        rows = self._rows[indices]
        return self._tokenizer([self._texts[row] for row in rows]), [self._targets[rows]]

    def describe(self, index: int) -> str:
        row = self._rows[index]
        return f'"{self._texts[row][:200]}" ({self._table.path}:{self._table.lines[row]})'
