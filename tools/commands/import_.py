"""Turn a model of ONNX, timm or transformers, or a saved net, into a net that trains."""

from __future__ import annotations

import argparse
import math
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError, notice, os_errors, printable, suggestion
from ...common.files import path_text, write_atomically
from ..arguments import COUNT, SIZE, Parser, add_shapes, checked, fractions
from ..output_names import check_folder_name

if TYPE_CHECKING:
    from ...api.onnx.importer.array_training import ArrayData
    from ...api.onnx.importer.classifier import ImportedNet
    from ...api.onnx.importer.fine_tuning import TrainingData
    from ...nets.importing.description import Description

_FILES = "net.prototxt", "deploy.prototxt", "solver.prototxt", "weights.caffemodel"
_FOR_CLASSIFIERS = "data", "classes", "keep_head", "freeze", "size", "mean", "std", "channels", "answers"
_MEAN_FILE = "mean.binaryproto"
_ANSWERS = {
    "CLASSES": "the chances of classes, from a softmax",
    "LABELS": "the chance of each label, from a sigmoid",
    "VALUES": "the model's own values",
}
_MEANS = checked(fractions, lambda xs: all(0 <= x <= 1 for x in xs), "a mean of pixels from 0 to 1, such as 0.485")
_DEVIATIONS = checked(fractions, lambda xs: all(0 < x < math.inf for x in xs), "a number above 0")


def define(parser: Parser) -> None:
    parser.description = (
        "Write a model as a deploy net and its weights. An image classifier, or any model with --data, also "
        "gets a training net and a solver."
    )
    parser.examples(
        "demitasse import encoder.onnx --shape input_ids=8,128 --out model",
        "demitasse import timm/resnet18.a1_in1k --data data --freeze --out model",
        "demitasse import sentence-transformers/all-MiniLM-L6-v2 --data tokens.npz --classes 4 --out model",
        "demitasse import mobilenet.onnx --classes 5 --mean 0.5 --std 0.5 --out model",
    )
    add = parser.add_argument
    add("source", metavar="MODEL", help="an ONNX file; safetensors, as a file, folder or hub name; or a .prototxt")
    add("--weights", metavar="FILE", help="those of a .prototxt that Input layers feed, such as from_torch gives")
    add("--out", required=True, metavar="FOLDER", help="where to write")
    add("--overwrite", action="store_true", help="replace the files of an earlier import there")
    add_shapes(parser, "the shape of an input, where the model leaves more than the batch open; may be repeated")
    add("--as-is", action="store_true", help="keep a classifier's own inputs and outputs, as for any other model")
    add = parser.section("fine-tuning")
    add("--data", metavar="PATH", help="what `convert images` wrote, class folders, a list, or arrays in .npz files")
    add("--classes", type=COUNT, metavar="N", help="replace the last layer with a fresh one for N classes")
    add("--keep-head", action="store_true", help="keep the last layer, for data with the model's own classes")
    add("--freeze", action="store_true", help="train the last layer alone, and keep batch norm's statistics")
    add = parser.section("what the model expects (default: what it states, or else as for ImageNet)")
    add("--size", type=SIZE, metavar="N|HxW", help="the size of its images")
    add("--mean", type=_MEANS, default=(), metavar="R,G,B", help="subtracted from pixels of 0 to 1")
    add("--std", type=_DEVIATIONS, default=(), metavar="R,G,B", help="what they are then divided by")
    add("--channels", choices=("rgb", "bgr"), help="the order of the channels, and of --mean and --std")
    answers = (
        "what its scores mean: classes get a softmax, labels a sigmoid each, and values stay (default: as it ends)"
    )
    parser.add_argument("--answers", choices=("classes", "labels", "values"), help=answers)


def run(args: argparse.Namespace) -> None:
    from ...api.onnx.importer.array_training import find_arrays
    from ...api.onnx.importer.classifier import NoClassifierError
    from ..imported_models import find_model

    check_folder_name(args.out, "a net and its weights")
    _check_free([Path(args.out, name) for name in _FILES], args)
    if args.classes and args.keep_head:
        raise DemitasseError("--classes replaces the last layer, which --keep-head keeps", fix="leave one of them out")
    flags = [f"--{name.replace('_', '-')}" for name in _FOR_CLASSIFIERS if getattr(args, name)]
    if args.as_is and flags:
        raise DemitasseError(f"{flags[0]} changes the model, which --as-is keeps", fix="leave one of them out")
    arrays = find_arrays(Path(args.data)) if args.data else None
    found = find_model(args, arrays)
    flags = [flag for flag in flags if flag not in found.own_flags]
    if arrays:
        if extra := [flag for flag in flags if flag not in ("--data", "--answers")]:
            raise DemitasseError(f"{extra[0]} is for a classifier of image files, not of arrays", fix="leave it out")
        _write_as_it_is(found.describe(), args, arrays)
        return
    try:
        classifier = None if args.as_is else found.classifier()
    except NoClassifierError as error:
        if flags:
            fix = f"leave out {', '.join(flags)}, to import the model as it is; or give --data as a .npz file"
            raise DemitasseError(
                error.cause, at=args.source, found=error.found, expected=error.expected, fix=fix
            ) from None
        classifier = None
    if classifier:
        _write_classifier(classifier, args)
    else:
        _write_as_it_is(found.describe(), args)


def _write_as_it_is(model: Description, args: argparse.Namespace, data: ArrayData | None = None) -> None:
    from ...api.onnx.importer import array_training, fine_tuning
    from ...nets.importing.description import weights_message
    from ...nets.inspect.check import check_net
    from ...proto import to_text, write_binary

    net_file, deploy_file, solver_file, weights_file = (Path(args.out, name) for name in _FILES)
    summary, texts = check_net(model.spec), {deploy_file: to_text(model.spec)}
    if data:
        training, loss = array_training.training_net(model, data, args.answers)
        solver = fine_tuning.solver(net_file, weights_file if model.parameters else None, data.files, freeze=False)
        texts |= {net_file: to_text(training), solver_file: to_text(solver)}
    with os_errors("cannot make the folder", at=args.out):
        os.makedirs(args.out, exist_ok=True)
    write_binary(weights_file, weights_message(model.spec.name, model.spec.layer, model.arrays, model.tensors))
    for path, text in texts.items():
        write_atomically(path, text.encode(errors="replace"))

    print(f"model:   {printable(model.spec.name)}, {summary.parameters:,} parameters")
    for title, names in ("input: ", model.inputs), ("output:", model.outputs):
        for name in names:
            print(f"{title}  {printable(name)}, {summary.graph.values[name][-1].summary}")
    if model.along_batch:
        print(f'batch:   layer "{printable(model.along_batch)}" works along the first axis, whose size may be fixed')
    if data:
        print(f"loss:    {loss} of {printable(model.outputs[0])} and {data.key}")
    print(f"wrote:   {', '.join(path.name for path in (*texts, weights_file))} in {args.out}")
    if data:
        print(f"next:    demitasse train --solver {shlex.quote(str(solver_file))}")
    else:
        print('for a training net, add --data: a .npz file with an array for each input, and one named "label"')


def _write_classifier(model: ImportedNet, args: argparse.Namespace) -> None:
    from ...api.onnx.importer import fine_tuning
    from ...api.onnx.importer.preprocessing import describe
    from ...data.convert.mean import write_mean
    from ...data.sources.classes import NAMES_FILE
    from ...nets.inspect.check import check_net
    from ...proto import to_text, write_binary
    from ...proto.record_pb2 import ModelOutput

    files = [Path(args.out, name) for name in (*_FILES, NAMES_FILE)]
    net_file, deploy_file, solver_file, weights_file, names_file = files
    _check_free([names_file], args)
    _apply_preprocessing(model, args)
    data = fine_tuning.find_data(Path(args.data), model) if args.data else fine_tuning.NO_DATA
    if classes := _new_classes(model, data, args):
        model.replace_head(classes)
    _choose_meaning(model, data, args, fresh=bool(classes))
    if args.keep_head and data.classes and data.labels in (1, len(data.classes)):
        _match_classes(model, data.classes, args)
    if model.mean is not None:
        _check_free([mean_file := Path(args.out, _MEAN_FILE)], args)
        model.transform.mean_file = path_text(mean_file.absolute())
    deployed = fine_tuning.deploy_net(model)
    training = fine_tuning.training_net(model, data, freeze=args.freeze)
    solver = fine_tuning.solver(net_file, weights_file if model.weights else None, data, freeze=args.freeze)
    texts = {deploy_file: to_text(deployed), net_file: to_text(training), solver_file: to_text(solver)}
    if model.classes:
        texts[names_file] = "".join(f"{printable(name).strip() or k}\n" for k, name in enumerate(model.classes))

    with os_errors("cannot make the folder", at=args.out):
        os.makedirs(args.out, exist_ok=True)
    write_binary(weights_file, fine_tuning.weights_of(model))
    if model.mean is not None:
        write_mean(mean_file, model.mean[0, :: -1 if data.rgb else 1])
    for path, text in texts.items():
        write_atomically(path, text.encode(errors="replace"))

    print(f"model:   {printable(model.name)}, {check_net(deployed).parameters:,} parameters")
    print(f"images:  {describe(model.transform, model.image_shape)}")
    head = f'; layer "{printable(model.head.name)}" starts afresh' if classes else ""
    print(f"classes: {model.class_count}{head}{'; only the last layer learns' * args.freeze}")
    print(f"answers: {_ANSWERS[ModelOutput.Meaning.Name(model.meaning)]}")
    print(f"wrote:   {', '.join(path.name for path in (*texts, weights_file))} in {args.out}")
    train = f"demitasse train --solver {shlex.quote(str(solver_file))}"
    print(f"next:    {train}" if args.data else f"to train, put data in {data.train} and {data.test}, then: {train}")


def _check_free(files: list[Path], args: argparse.Namespace) -> None:
    if not args.overwrite and (there := next(filter(os.path.lexists, files), None)):
        raise DemitasseError("this file exists", at=there, fix="choose another --out, or give --overwrite")


def _apply_preprocessing(model: ImportedNet, args: argparse.Namespace) -> None:
    from ...api.onnx.importer.preprocessing import normalize, order_channels
    from ...proto.record_pb2 import ImagePreparation

    if args.channels:
        order_channels(model.transform, rgb=args.channels == "rgb")
        model.assumed.discard(ImagePreparation.ORDER)
    normalize(model.transform, model.image_shape[0], args.mean, args.std)
    model.mean = None if args.mean else model.mean
    if args.mean and args.std:
        model.assumed -= {ImagePreparation.NORMALIZATION, ImagePreparation.RANGE}
    if ImagePreparation.NORMALIZATION in model.assumed:
        notice("the model does not state how to normalise images: ImageNet's values stand in for --mean and --std")
    elif ImagePreparation.RANGE in model.assumed:
        notice("the range of the model's images was guessed from its data; --mean and --std change it")
    if ImagePreparation.ORDER in model.assumed:
        order = "RGB" if model.transform.bgr2rgb else "BGR"
        notice(f"the model does not state the order of its channels: {order} is assumed, which --channels changes")


def _new_classes(model: ImportedNet, data: TrainingData, args: argparse.Namespace) -> int | None:
    """How many outputs the last layer is to be replaced for, if it is."""
    from ...data.sources.classes import NAMES_FILE

    wanted = data.labels if data.labels > 1 else len(data.classes or ())
    count: int | None = model.class_count if args.keep_head else args.classes or wanted
    if args.data and not count:
        raise DemitasseError(f"the data has no {NAMES_FILE} to name its classes", at=args.data, fix="give --classes")
    if data.labels > 1 and count != wanted:
        raise DemitasseError(f"each image has {wanted} labels, but the net has {count} outputs", at=args.data)
    if count and max(count, 2) < wanted:  # One score can tell two classes apart.
        found = f"{wanted} classes"
        raise DemitasseError(f"the data has more classes than the net's {count}", at=args.data, found=found)
    return None if args.keep_head else count


def _choose_meaning(model: ImportedNet, data: TrainingData, args: argparse.Namespace, *, fresh: bool) -> None:
    """Decide what the scores mean: for a fresh last layer as the data asks, and for a kept one as in the model."""
    from ...proto.record_pb2 import ModelOutput

    independent = model.class_count == 1 or data.labels > 1
    if args.answers:
        model.meaning = getattr(ModelOutput, args.answers.upper())
    elif fresh or not model.meaning_is_known:
        model.meaning = ModelOutput.LABELS if independent else ModelOutput.CLASSES
        if independent:
            notice(
                "each score is taken for the logit of a label, and gets a sigmoid; for numbers, give --answers values"
            )
    if model.meaning == ModelOutput.CLASSES and independent:
        found = f"{data.labels} labels for each image" if data.labels > 1 else "one score"
        fix = "give --answers labels, or --answers values"
        raise DemitasseError("a softmax needs several scores and one label for each image", found=found, fix=fix)
    if fresh and len(data.classes or ()) in (model.class_count, max(model.class_count, 2)):
        model.classes = data.classes


def _match_classes(model: ImportedNet, wanted: list[str], args: argparse.Namespace) -> None:
    """Give the model's classes the numbers that the data has for them. Those without names go by their numbers."""
    from ...data.sources.classes import class_numbers

    count = max(model.class_count, 2)
    own = model.classes if model.classes and len(model.classes) == count else None
    if own and own[: len(wanted)] == wanted:  # Even if two classes share a name, as ImageNet's cranes do.
        return
    numbers = class_numbers(wanted, own or [])
    if own is None and model.classes and len(wanted) == 2:  # One score, which is named after its class.
        (positive,) = class_numbers(model.classes, wanted)
        numbers = [None, None] if positive is None else [1 - positive, positive]
        model.classes = None
    if set(numbers) == {None} and all(name.isdecimal() and int(name) < count for name in wanted):
        numbers = list(map(int, wanted))
    known = [number for number in numbers if number is not None]
    if not known:
        notice(f'the model does not name these classes, so they are taken in order: "{wanted[0]}" as its class 0')
        model.classes = wanted if len(wanted) == count else model.classes
        return
    if len(set(known)) < len(wanted):
        unknown = next(name for k, name in enumerate(wanted) if numbers[k] is None or numbers[k] in numbers[:k])
        fix = suggestion(unknown, own or ()) or "rename it, or leave out --keep-head"
        raise DemitasseError(f'the model has no class of its own for "{unknown}"', at=args.data, fix=fix)
    order = known + sorted(set(range(count)) - set(known))
    if order != sorted(order):
        model.classes = model.classes or [f"{number}" for number in range(count)]
        model.reorder_classes(order)
        notice("the model's classes are put into the order of the data's, so their numbers change")
    if not own and len(wanted) == count:
        model.classes = wanted
