"""`demitasse import`: a pretrained classifier as files that train."""

import argparse
import os
import shlex
from pathlib import Path

from ..api.onnx import fine_tuning, read_model
from ..api.onnx.classifier import IMAGES, Classifier
from ..api.onnx.preprocessing import describe, normalize, order_channels
from ..data.classes import NAMES_FILE
from ..nets.check import check_net
from ..proto import DemitasseError, notice, printable, to_text, write_atomically, write_binary

_FILES = "net.prototxt", "deploy.prototxt", "solver.prototxt", "weights.caffemodel", NAMES_FILE


def run(args: argparse.Namespace) -> int:
    net_file, deploy_file, solver_file, weights_file, names_file = files = [Path(args.out, name) for name in _FILES]
    if not args.overwrite and (there := next(filter(os.path.lexists, files), None)):
        raise DemitasseError("this file exists", at=there, fix="choose another --out, or give --overwrite")
    if args.classes and args.keep_head:
        raise DemitasseError("--classes replaces the last layer, which --keep-head keeps", fix="leave one of them out")
    model = read_model(args.source, args.size)
    _apply_preprocessing(model, args)
    data = fine_tuning.find_data(Path(args.data), model) if args.data else fine_tuning.NO_DATA
    if classes := _new_classes(model, data, args):
        model.replace_head(classes)
    deployed = fine_tuning.deploy_net(model)
    texts = {
        deploy_file: to_text(deployed),
        net_file: to_text(fine_tuning.training_net(model, data, freeze=args.freeze)),
        solver_file: to_text(fine_tuning.solver(net_file, weights_file, data, freeze=args.freeze)),
    }
    if model.classes and not args.data:
        texts[names_file] = "".join(f"{printable(name)}\n" for name in model.classes)

    try:
        os.makedirs(args.out, exist_ok=True)
    except OSError as error:
        raise DemitasseError(f"cannot make the folder: {error.strerror}", at=args.out) from None
    write_binary(weights_file, fine_tuning.weights_of(model))
    for path, text in texts.items():
        write_atomically(path, text.encode(errors="replace"))

    print(f"model:   {printable(model.name)}, {check_net(deployed).parameters:,} parameters")
    print(f"images:  {describe(model.transform, model.shapes[IMAGES][1:])}")
    head = f'; layer "{printable(model.head.name)}" starts afresh' if classes else ""
    print(f"classes: {model.class_count}{head}{'; only the last layer learns' * args.freeze}")
    print(f"wrote:   {', '.join(path.name for path in (*texts, weights_file))} in {args.out}")
    train = f"demitasse train --solver {shlex.quote(str(solver_file))}"
    print(f"next:    {train}" if args.data else f"to train, put data in {data.train} and {data.test}, then: {train}")
    return 0


def _apply_preprocessing(model: Classifier, args: argparse.Namespace) -> None:
    if args.channels:
        order_channels(model.transform, rgb=args.channels == "rgb")
    normalize(model.transform, model.shapes[IMAGES][1], args.mean, args.std)
    if not model.transform_is_known and not (args.mean and args.std):
        notice("the model does not state how to normalise images: ImageNet's values stand in for --mean and --std")


def _new_classes(model: Classifier, data: fine_tuning.Data, args: argparse.Namespace) -> int | None:
    """How many outputs the last layer is to be replaced for, if it is."""
    count: int | None = model.class_count if args.keep_head else args.classes or len(data.classes or ())
    if args.data and not count:
        raise DemitasseError(f"the data has no {NAMES_FILE} to name its classes", at=args.data, fix="give --classes")
    if count and count < len(data.classes or ()):
        found = f"{len(data.classes or ())} classes"
        raise DemitasseError(f"the data has more classes than the net's {count}", at=args.data, found=found)
    return None if args.keep_head else count
