"""Building the nets of a classifier of texts. They derive all of the model's inputs from the tokens."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...api.onnx.importer import fine_tuning
from ...api.onnx.importer.array_training import batch_for
from ...api.onnx.importer.fine_tuning import TrainingData
from ...common.errors import DemitasseError
from ...common.files import path_text, read_text
from ...data.sources.tables import read_table
from ...data.sources.targets import chosen_part, read_targets
from ...data.sources.texts import Tokenizer, tokenizers_library
from ...layers.dtypes import DType
from ...layers.registry import make_spec
from ...nets.graph.rewrites.ops import Names
from ...nets.graph.steps import needed_for
from ...nets.importing.description import Description, weights_message
from ...nets.inspect.check import check_net
from ...proto import caffe_pb2 as pb
from ...proto.record_pb2 import ModelOutput, ModelRecord
from ..imported_models import FoundModel
from ..named_nets import IMPORTED_NET, IMPORTED_WEIGHTS
from .base import Project
from .user_data import UserData

TOKENS, TOKENIZER = "input_ids", "tokenizer.json"
_RESERVED = TOKENS, "data", "label", "loss", "accuracy", "prob"
_LONGEST, _STEP, _WORDS = 128, 16, 8000
_EPOCHS = 4
"""Of a pretrained model whose every layer learns: more only learn the training data by heart."""


def build_project(found: FoundModel, files: UserData | None, args: argparse.Namespace) -> Project:
    keeps_head = args.keep_head or not files
    data, texts = TrainingData(Path("data/train.csv"), Path("data/test.csv")), []
    if files:
        table = files.require_table("text")
        data = TrainingData(
            files.train, files.test, targets=files.classes(), test_share=files.test_share(is_table=True)
        )
        reader, column = next(data.layers("TextData", []))[0], table.filled(files.input)
        texts = [column[row] for row in chosen_part(reader, column, read_targets(table, reader))]
        data = data._replace(samples=len(texts))
    content, place = _find_tokenizer(found, texts, args)
    whole = Tokenizer(content, None, place)
    lengths = whole.lengths(texts) if texts else np.array([_LONGEST])
    length = args.length or min(math.ceil(np.quantile(lengths, 0.99) / _STEP) * _STEP, _LONGEST)
    classes = list(data.targets.class_name) if data.targets else []
    # A library's own head sits on layers that suit no task until they learn, so a frozen model gets ours.
    model = found.for_text(length, whole.words, None if keeps_head or args.freeze else len(classes))
    net = _TextNet(model, whole, args)
    if args.length and net.length != length:
        raise DemitasseError(f"the model takes exactly {net.length} tokens", at=args.source, fix="leave out --length")
    if keeps_head:
        count = net.kept_classes()
        classes = found.class_names(count) or (classes if len(classes) == count else list(map(str, range(count))))
    else:
        net.replace_head(len(classes))
    targets = (
        files.classes(classes)
        if files
        else pb.TargetParameter(input_column="text", column=["label"], class_name=classes)
    )
    data, tokenizer = data._replace(targets=targets), Tokenizer(content, net.length, place)
    for layer, source in data.layers("TextData", []) if files else ():
        (table := read_table(source)).filled(targets.input_column)
        read_targets(table, layer)

    deployed, record = net.deploy(), ModelRecord()
    record.input.add(name=TOKENS, shape=[net.length], tokenizer=tokenizer.content)
    record.output.add(name="prob", meaning=ModelOutput.CLASSES, class_name=classes)
    weights = weights_message(model.spec.name, net.layers, net.weights, net.tensors, record)
    paths = Path(args.out, IMPORTED_NET), Path(args.out, IMPORTED_WEIGHTS)
    solver = fine_tuning.solver(*paths, data, freeze=args.freeze, pretrained=found.pretrained)
    if not found.pretrained:
        solver.base_lr, solver.max_epochs = 3e-4, round(solver.max_epochs / 3)
    elif not args.freeze:
        least = fine_tuning.LEAST_UPDATES * fine_tuning.batch_size(data) / (data.samples or math.inf)
        solver.base_lr, solver.max_epochs = 5e-5, max(_EPOCHS, math.ceil(least))
        solver.warmup_epochs, solver.clip_gradients = solver.max_epochs / 10, 1
    cut = f"; {np.mean(lengths > net.length):.1%} are longer, and are cut (see --length)" * bool(
        lengths.max() > net.length and texts
    )
    summary = {
        "model": f"{model.spec.name}, {check_net(deployed).parameters:,} parameters",
        **(files.summary(targets) if files else {}),
        "texts": f"{net.length} tokens, of {tokenizer.words:,} kinds{cut}",
        "classes": f"{len(classes)}{'; only the last layer learns' * args.freeze}",
    }
    training = net.training(data, batch_for(model, fine_tuning.batch_size(data)), faster_head=found.pretrained)
    return Project(training, deployed, solver, weights, summary, classes, {TOKENIZER: tokenizer.content.encode()})


def _find_tokenizer(found: FoundModel, texts: list[str], args: argparse.Namespace) -> tuple[str, Path | None]:
    """The content of a tokenizer.json, and its file. A net without weights gets one that is learned from the texts."""
    if path := Path(args.tokenizer) if args.tokenizer else found.tokenizer():
        return read_text(path, "tokenizer"), path
    if found.pretrained or not texts:
        raise DemitasseError(f"the model has no {TOKENIZER} beside it", at=args.source, fix="give --tokenizer FILE")
    library = tokenizers_library()
    tokenizer = library.Tokenizer(library.models.BPE(unk_token="[UNK]"))
    tokenizer.normalizer = library.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = library.pre_tokenizers.BertPreTokenizer()
    trainer = library.trainers.BpeTrainer(
        vocab_size=_WORDS, min_frequency=2, special_tokens=["[PAD]", "[UNK]"], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str(), None


class _TextNet:
    """The layers from tokens to `scores`, which at first is the model's own first output."""

    def __init__(self, model: Description, tokenizer: Tokenizer, args: argparse.Namespace) -> None:
        self._name, self._args, self.weights, self.tensors = model.spec.name, args, model.arrays, model.tensors
        self._pad, self._is_fresh = tokenizer.pad, False
        self.length = self._check(model, tokenizer)
        self._names = Names([*_RESERVED, *(x for layer in model.spec.layer for x in (layer.name, *layer.top))])
        dtypes = {name: values[0].dtype for name, values in check_net(model.spec).graph.values.items()}
        renamed = {name: self._names.fresh(f"model/{name}") for name in _RESERVED}
        self.layers: list[pb.NodeParameter] = []
        distance = self._add(
            "AbsVal", "padding/distance", self._add("Power", "padding/offset", TOKENS, shift=-self._pad)
        )
        self._mask = self._add("Threshold", "is_text", distance, threshold=0.5)
        for name in model.inputs:
            made = (
                self._mask if "mask" in name else self._add("ZerosLike", "zeros", TOKENS) if _is_type(name) else TOKENS
            )
            is_float = dtypes[name] is DType.FLOAT32
            renamed[name] = made if is_float else self._add("Cast", f"{name}/cast", made, dst_type=dtypes[name])
        for layer in (layer for layer in model.spec.layer if layer.type != "Input"):
            self.layers.append(copy := pb.NodeParameter())
            copy.CopyFrom(layer)
            for blobs in (copy.bottom, copy.top):
                blobs[:] = [renamed.get(name, name) for name in blobs]
        self.scores, self._shape = renamed.get(model.outputs[0], model.outputs[0]), model.shapes[model.outputs[0]]
        while (last := self._maker(self.scores)).type in ("Softmax", "LogSoftmax") and last.bottom != last.top:
            self.scores = last.bottom[0]
        if len(self._shape) != 2 and self._shape[1:-1] != (self.length,):
            expected = "scores of (N, classes), or states of (N, tokens, features)"
            raise DemitasseError(
                "the model's output does not suit texts", at=args.source, found=f"{self._shape}", expected=expected
            )

    def _check(self, model: Description, tokenizer: Tokenizer) -> int:
        shapes, at = {model.shapes[name] for name in model.inputs}, self._args.source
        tokens = [name for name in model.inputs if "mask" not in name and not _is_type(name)]
        if len(tokens) != 1 or len(shapes) != 1 or len(min(shapes)) != 2:
            found = ", ".join(f"{name} {model.shapes[name]}" for name in model.inputs)
            expected = "tokens of (N, length), and perhaps an attention mask and token types"
            raise DemitasseError("the model does not read text", at=at, found=found, expected=expected)
        known = max((layer.embed_param.input_dim for layer in model.spec.layer), default=0)
        if 0 < known < tokenizer.words:
            found, expected = f"{tokenizer.words:,} kinds of token", f"at most {known:,}"
            raise DemitasseError("the tokenizer is not this model's", at=at, found=found, expected=expected)
        return min(shapes)[1]

    def kept_classes(self) -> int:
        if len(self._shape) != 2 or self._shape[1] < 2:
            fix = "give --data, without --keep-head"
            raise DemitasseError("the model has no last layer that scores classes", at=self._args.source, fix=fix)
        self._drop_unused()
        return self._shape[1]

    def replace_head(self, classes: int) -> None:
        """Start the model's last layer afresh. A model that gives states or features gets one, on their mean."""
        head, self._is_fresh = self._maker(self.scores), True
        if len(self._shape) == 3:
            self.scores = self._mean_state()
        if len(self._shape) == 3 or head.type != "InnerProduct":
            self.scores, self.tensors = self._add("InnerProduct", "classifier", self.scores), []
            head = self.layers[-1]
        del head.param[:]
        head.inner_product_param.num_output = classes
        head.inner_product_param.weight_filler.CopyFrom(pb.FillerParameter(type="gaussian", std=0.02))
        self.weights.pop(head.name, None)
        for tensor in self.tensors:
            if any(part.layer == head.name for part in tensor.part):
                tensor.shape[0] = classes
        self._drop_unused()

    def _mean_state(self) -> str:
        """The mean over the text's own tokens, without the padding."""
        total = self._add(
            "ReduceSum", "states/sum", self._add("Scale", "states/masked", self.scores, self._mask, axis=0), axis=[1]
        )
        count = self._add("ReduceSum", "states/count", self._mask, axis=[1])
        return self._add(
            "Scale", "states/mean", total, self._add("Power", "states/share", count, power=-1, shift=1e-6), axis=0
        )

    def deploy(self) -> pb.NetParameter:
        entry = pb.NodeParameter(name="data", type="Input", top=[TOKENS], exported_type="int64")
        entry.input_param.shape.add(dim=(1, self.length))
        return pb.NetParameter(
            name=self._name, layer=[entry, *self.layers, make_spec("Softmax", "prob", [self.scores], ["prob"], {})]
        )

    def training(self, data: TrainingData, batch_size: int, *, faster_head: bool) -> pb.NetParameter:
        spec, args = pb.NetParameter(name=self._name), self._args
        for layer, source in data.layers("TextData", [TOKENS, "label"]):
            settings, layer.exported_type = layer.text_data_param, "int64"
            settings.source, settings.tokenizer = path_text(source), path_text(Path(args.out, TOKENIZER).absolute())
            settings.batch_size, settings.length = batch_size, self.length
            settings.shuffle = layer.include[0].phase == pb.TRAIN
            spec.layer.append(layer)
        spec.layer.extend(self.layers)
        head = next(x.name for x in reversed(self.layers) if x.type == "InnerProduct")
        for layer in spec.layer:
            if layer.name == head and self._is_fresh and faster_head and not args.freeze:
                layer.param.extend(pb.ParamSpec(lr_mult=10) for _ in range(1 + layer.inner_product_param.bias_term))
            elif layer.name != head and args.freeze:
                count = len(self.weights.get(layer.name, ()))
                layer.param.extend(pb.ParamSpec() for _ in range(count - len(layer.param)))
                for each in layer.param:
                    each.lr_mult = each.decay_mult = 0
        spec.layer.add(name="loss", type="SoftmaxWithLoss", bottom=[self.scores, "label"], top=["loss"])
        spec.layer.add(
            name="accuracy",
            type="Accuracy",
            bottom=[self.scores, "label"],
            top=["accuracy"],
            include=[{"phase": pb.TEST}],
        )
        return spec

    def _add(self, kind: str, name: str, *bottoms: str, **settings: Any) -> str:
        self.layers.append(make_spec(kind, name := self._names.fresh(name), bottoms, [name], settings))
        return name

    def _maker(self, blob: str) -> pb.NodeParameter:
        return next(layer for layer in reversed(self.layers) if blob in layer.top)

    def _drop_unused(self) -> None:
        self.layers = list(needed_for([self.scores], self.layers, lambda layer: (layer.bottom, layer.top)))
        read = {self.scores, *(name for layer in self.layers for name in layer.bottom)}
        if unread := [name for layer in self.layers for name in layer.top if name not in read]:
            self.layers.append(make_spec("Silence", self._names.fresh("unused"), unread, [], {}))


def _is_type(name: str) -> bool:
    return "type" in name or "segment" in name
