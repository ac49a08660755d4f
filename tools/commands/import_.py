"""`demitasse import`: a pretrained classifier as files that train."""

import argparse
import os
import shlex
from pathlib import Path

from ...api.onnx import read_model
from ...api.onnx.importer import fine_tuning
from ...api.onnx.importer.classifier import IMAGES, Classifier
from ...api.onnx.importer.preprocessing import describe, normalize, order_channels
from ...data.convert.mean import write_mean
from ...data.sources.classes import NAMES_FILE, class_numbers
from ...nets.inspect.check import check_net
from ...proto import DemitasseError, notice, path_text, printable, suggestion, to_text, write_atomically, write_binary
from ...proto.record_pb2 import ImagePreparation, ModelOutput
from ..formats import check_folder_name

_FILES = "net.prototxt", "deploy.prototxt", "solver.prototxt", "weights.caffemodel", NAMES_FILE
_MEAN_FILE = "mean.binaryproto"
_ANSWERS = {
    ModelOutput.CLASSES: "the chances of classes, from a softmax",
    ModelOutput.LABELS: "the chance of each label, from a sigmoid",
    ModelOutput.VALUES: "the model's own values",
}


def run(args: argparse.Namespace) -> int:
    net_file, deploy_file, solver_file, weights_file, names_file = files = [Path(args.out, name) for name in _FILES]
    check_folder_name(args.out, "a net and its weights")
    _check_free(files, args)
    if args.classes and args.keep_head:
        raise DemitasseError("--classes replaces the last layer, which --keep-head keeps", fix="leave one of them out")
    model = read_model(args.source, args.size)
    _apply_preprocessing(model, args)
    data = fine_tuning.find_data(Path(args.data), model) if args.data else fine_tuning.NO_DATA
    if classes := _new_classes(model, data, args):
        model.replace_head(classes)
    _settle_meaning(model, data, args, fresh=bool(classes))
    if args.keep_head and data.classes and data.labels in (1, len(data.classes)):
        _match_classes(model, data.classes, args)
    if model.mean is not None:
        _check_free([mean_file := Path(args.out, _MEAN_FILE)], args)
        model.transform.mean_file = path_text(mean_file.absolute())
    deployed = fine_tuning.deploy_net(model)
    texts = {
        deploy_file: to_text(deployed),
        net_file: to_text(fine_tuning.training_net(model, data, freeze=args.freeze)),
        solver_file: to_text(
            fine_tuning.solver(net_file, weights_file if model.weights else None, data, freeze=args.freeze)
        ),
    }
    if model.classes:
        texts[names_file] = "".join(f"{printable(name).strip() or k}\n" for k, name in enumerate(model.classes))

    try:
        os.makedirs(args.out, exist_ok=True)
    except OSError as error:
        raise DemitasseError(f"cannot make the folder: {error.strerror}", at=args.out) from None
    write_binary(weights_file, fine_tuning.weights_of(model))
    if model.mean is not None:
        write_mean(mean_file, model.mean[0, :: -1 if data.rgb else 1])
    for path, text in texts.items():
        write_atomically(path, text.encode(errors="replace"))

    print(f"model:   {printable(model.name)}, {check_net(deployed).parameters:,} parameters")
    print(f"images:  {describe(model.transform, model.shapes[IMAGES][1:])}")
    head = f'; layer "{printable(model.head.name)}" starts afresh' if classes else ""
    print(f"classes: {model.class_count}{head}{'; only the last layer learns' * args.freeze}")
    print(f"answers: {_ANSWERS[model.meaning]}")
    print(f"wrote:   {', '.join(path.name for path in (*texts, weights_file))} in {args.out}")
    train = f"demitasse train --solver {shlex.quote(str(solver_file))}"
    print(f"next:    {train}" if args.data else f"to train, put data in {data.train} and {data.test}, then: {train}")
    return 0


def _check_free(files: list[Path], args: argparse.Namespace) -> None:
    if not args.overwrite and (there := next(filter(os.path.lexists, files), None)):
        raise DemitasseError("this file exists", at=there, fix="choose another --out, or give --overwrite")


def _apply_preprocessing(model: Classifier, args: argparse.Namespace) -> None:
    if args.channels:
        order_channels(model.transform, rgb=args.channels == "rgb")
        model.assumed.discard(ImagePreparation.ORDER)
    normalize(model.transform, model.shapes[IMAGES][1], args.mean, args.std)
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


def _new_classes(model: Classifier, data: fine_tuning.Data, args: argparse.Namespace) -> int | None:
    """How many outputs the last layer is to be replaced for, if it is."""
    wanted = data.labels if data.labels > 1 else len(data.classes or ())
    count: int | None = model.class_count if args.keep_head else args.classes or wanted
    if args.data and not count:
        raise DemitasseError(f"the data has no {NAMES_FILE} to name its classes", at=args.data, fix="give --classes")
    if data.labels > 1 and count != wanted:
        raise DemitasseError(f"each image has {wanted} labels, but the net has {count} outputs", at=args.data)
    if count and max(count, 2) < wanted:  # One score can tell two classes apart.
        raise DemitasseError(
            f"the data has more classes than the net's {count}", at=args.data, found=f"{wanted} classes"
        )
    return None if args.keep_head else count


def _settle_meaning(model: Classifier, data: fine_tuning.Data, args: argparse.Namespace, *, fresh: bool) -> None:
    """A fresh last layer answers as the data asks, and one that is kept as the model did."""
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


def _match_classes(model: Classifier, wanted: list[str], args: argparse.Namespace) -> None:
    """Give the model's classes the numbers that the data has for them. Those without names go by their numbers."""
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
