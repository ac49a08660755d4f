"""Tiny models and data for the tasks, in the working directory, and the commands of the tutorial."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

WORDS = ["[UNK]", "[PAD]", "good", "bad", "film", "a", "fine", "plot"]


def tutorial_commands(heading):
    """The arguments of each command under a heading of the tutorial."""
    page = (Path(__file__).resolve().parents[1] / "docs/tutorial.md").read_text()
    block = re.search(rf"^## {heading}\n.*?^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


def write_tokenizer(path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: k for k, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        tokenizers.normalizers.Lowercase(),
        tokenizers.pre_tokenizers.Whitespace(),
    )
    tokenizer.save(str(path))


def write_onnx(path, graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(x), name) for name, x in weights.items())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def write_colour_model(path):
    """A classifier whose features are an image's mean red, green and blue."""
    graph = "(float[N, 3, 4, 4] x) => (float[N, 3] y) { g = GlobalAveragePool(x) f = Flatten(g) y = Gemm(f, w, b) }"
    write_onnx(path, graph, w=np.eye(3), b=[0, 0.1, 0.2])


def write_word_model(folder):
    """An encoder with BERT's inputs, whose states tell the words apart. Those of padding are large."""
    graph = """(int64[N, T] input_ids, int64[N, T] attention_mask, int64[N, T] token_type_ids) => (float[N, T, 8] y) {
        w = Gather(words, input_ids) t = Gather(types, token_type_ids) s = Add(w, t)
        m = Cast<to=1>(attention_mask) axis = Constant<value_ints=[2]>() u = Unsqueeze(m, axis) y = Add(s, u) }"""
    words = np.diag([4, 1000, 4, 4, 4, 4, 4, 4]) - 1.01
    write_onnx(f"{folder}/model.onnx", graph, words=words, types=np.arange(16).reshape(2, 8) / 99)
    write_tokenizer(f"{folder}/tokenizer.json")
