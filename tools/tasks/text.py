"""The task "text": each text belongs to one class."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError
from ...common.files import path_text
from ...data.sources.lists import normal_form, read_lines
from ...data.sources.tables import SUFFIXES, read_table
from ...data.sources.texts import Tokenizer, tokenizer_of
from ...nets.deploy.deploy_form import source_of
from ...nets.deploy.predictor import Predictor
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from ..predictions import extract, show, top_classes
from .base import Project
from .classes import Classes
from .user_data import UserData, input_column, other_columns

if TYPE_CHECKING:
    from ..imported_models import FoundModel


class Text(Classes):
    name = "text"
    import_flags = "keep_head", "freeze", "input", "target", "test_share", "tokenizer", "length"

    def recognise(self, data: UserData) -> str | None:
        if not data.table or data.has_images:
            return None
        if "classes" not in data.kinds:
            fix = "name a column of classes with --target, or take these for classes with --task text"
            raise DemitasseError("texts can learn only classes", at=data.train, found=min(data.kinds.values()), fix=fix)
        return f'"{data.input}" holds texts'

    def build(self, model: FoundModel, data: UserData | None, args: argparse.Namespace) -> Project:
        from .text_classifier import build_project

        return build_project(model, data, args)

    def test_layer(self, trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
        layer.text_data_param.source = path_text(data)
        columns = other_columns(read_table(data), layer.target_param)
        layer.target_param.input_column, layer.target_param.column[:] = columns.input_column, columns.column

    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        for flag in ("resize", "rgb", "bgr", "range", "mean", "scale"):
            if getattr(args, flag):
                raise DemitasseError(f"--{flag} is for images, and this model reads text", fix="leave it out")
        source = source_of(trained.spec)
        if trained.record and (entry := trained.record.input[0]).tokenizer:
            tokenize = Tokenizer(entry.tokenizer, entry.shape[0], trained.weights[-1])
        else:
            tokenize = tokenizer_of(source)
        texts = [text for given in args.images for text in _texts(given, source.target_param.input_column)]
        size = min(args.batch_size, len(texts))
        net = Predictor(trained.spec, tokenize(texts[:1]).shape[1:], size, args.blob, args.engine)
        trained.load_into(net.net)
        results = net.run((text, tokenize([text])[0]) for text in texts)
        if args.out:
            extract(list(results), net.output, net.meaning, args.out, rgb=False, key="text")
        else:
            show(top_classes(results, trained, net, args.top), "top", args, key="text")
        return 0


def _texts(given: str, column: str) -> list[str]:
    """The texts of a table, the lines of a .txt file, or else the argument itself."""
    path = Path(given)
    if path.suffix.lower() not in (".txt", *SUFFIXES) or (" " in given and not os.path.exists(given)):
        if path.suffix and os.path.isfile(given):
            raise DemitasseError("this model reads text", at=given, expected="a text, a .txt file, or a table")
        return [normal_form(given)]
    if path.suffix.lower() != ".txt":
        table = read_table(path)
        return table.filled(input_column(table, column if column in table.columns else None))
    if not (lines := read_lines(path, "text")):
        raise DemitasseError("this file has no text", at=path)
    return [line for _, line in lines]


TASK = Text()
