"""Turn a model of ONNX, timm, transformers or the zoo into a net that trains."""

from __future__ import annotations

import argparse
import math
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError, os_errors, printable
from ...common.files import write_atomically
from ..arguments import COUNT, SIZE, Parser, add_shapes, checked, fractions
from ..output_names import check_folder_name
from ..tasks import TASKS

if TYPE_CHECKING:
    from ...api.onnx.importer.array_training import ArrayData
    from ...nets.importing.description import Description
    from ..tasks.base import Project

_FILES = "net.prototxt", "deploy.prototxt", "solver.prototxt", "weights.caffemodel"
_FOR_TASKS = (
    *("data", "task", "classes", "keep_head", "freeze", "size", "mean", "std", "channels", "answers"),
    *("input", "target", "test_share", "tokenizer", "length"),
)
_SHARE = checked(float, lambda share: 0 <= share < 1, "a share below 1, such as 0.2")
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
        "demitasse import resnet8 --data prices.csv --task regression --target price --out model",
        "demitasse import sentence-transformers/all-MiniLM-L6-v2 --data reviews.csv --freeze --out model",
        "demitasse import sentence-transformers/all-MiniLM-L6-v2 --data tokens.npz --classes 4 --out model",
        "demitasse import mobilenet.onnx --classes 5 --mean 0.5 --std 0.5 --out model",
    )
    add = parser.add_argument
    add(
        "source",
        metavar="MODEL",
        help="an ONNX file; safetensors (file, folder or hub name); a .prototxt; or a zoo net",
    )
    add("--weights", metavar="FILE", help="those of a .prototxt that Input layers feed, such as from_torch gives")
    add("--out", required=True, metavar="FOLDER", help="where to write")
    add("--overwrite", action="store_true", help="replace the files of an earlier import there")
    add_shapes(parser, "the shape of an input, where the model leaves more than the batch open; may be repeated")
    add("--as-is", action="store_true", help="keep a classifier's own inputs and outputs, as for any other model")
    add = parser.section("fine-tuning")
    add("--data", metavar="PATH", help="the task's files, such as class folders or a table; or arrays in .npz files")
    add("--task", choices=TASKS, help="what the model is to learn (default: what the data leave no doubt of)")
    add("--test-share", type=_SHARE, metavar="X", help="hold out this share for tests (default: 0.2 of a lone table)")
    add("--classes", type=COUNT, metavar="N", help="replace the last layer with a fresh one for N classes")
    add("--keep-head", action="store_true", help="keep the last layer, for data with the model's own classes")
    add("--freeze", action="store_true", help="train the last layer alone, and keep batch norm's statistics")
    add = parser.section("tables and texts")
    add("--input", metavar="COLUMN", help="the column of images or texts (default: the one that has them)")
    add("--target", action="append", metavar="A,B", help="the columns to learn (default: the label, or all others)")
    add("--tokenizer", metavar="FILE", help="a tokenizer.json (default: the model's)")
    add("--length", type=COUNT, metavar="N", help="the tokens of a text (default: enough for nearly all, up to 128)")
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
    from ..tasks.choice import infer_task, task_named
    from ..tasks.user_data import UserData

    check_folder_name(args.out, "a net and its weights")
    _check_free([Path(args.out, name) for name in _FILES], args)
    if args.classes and args.keep_head:
        raise DemitasseError("--classes replaces the last layer, which --keep-head keeps", fix="leave one of them out")
    given = [
        name
        for name in _FOR_TASKS
        if getattr(args, name) not in (None, False, ()) or (name, args.test_share) == ("test_share", 0)
    ]
    if args.as_is and given:
        raise DemitasseError(f"{_flag(given[0])} changes the model, which --as-is keeps", fix="leave one of them out")
    if arrays := find_arrays(Path(args.data)) if args.data else None:
        found = find_model(args, arrays)
        if extra := [flag for flag in map(_flag, given) if flag not in ("--data", "--answers", *found.own_flags)]:
            raise DemitasseError(f"{extra[0]} is for a classifier of image files, not of arrays", fix="leave it out")
        _write_as_it_is(found.describe(), args, arrays, pretrained=found.pretrained)
        return
    if not args.data and (extra := [name for name in given if name in ("input", "target", "test_share")]):
        raise DemitasseError(f"{_flag(extra[0])} needs --data")
    data = UserData(Path(args.data), args) if args.data else None
    task, reason = (task_named(args.task), None) if args.task else infer_task(data)
    if extra := [name for name in given if name not in ("data", "task", *task.import_flags)]:
        raise DemitasseError(f'{_flag(extra[0])} is not for the task "{task.name}"', fix="leave it out, or give --task")
    found = find_model(args, None)
    try:
        project = None if args.as_is else task.build(found, data, args)
    except NoClassifierError as error:
        if flags := [flag for flag in map(_flag, given) if flag not in found.own_flags]:
            fix = f"leave out {', '.join(flags)}, to import the model as it is; or give --data as a .npz file"
            raise DemitasseError(
                error.cause, at=args.source, found=error.found, expected=error.expected, fix=fix
            ) from None
        project = None
    if project:
        _write_project(project, task.name, reason, args)
    else:
        _write_as_it_is(found.describe(), args)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _write_as_it_is(
    model: Description, args: argparse.Namespace, data: ArrayData | None = None, *, pretrained: bool = True
) -> None:
    from ...api.onnx.importer import array_training, fine_tuning
    from ...nets.importing.description import weights_message
    from ...nets.inspect.check import check_net
    from ...proto import to_text, write_binary

    net_file, deploy_file, solver_file, weights_file = (Path(args.out, name) for name in _FILES)
    summary, texts = check_net(model.spec), {deploy_file: to_text(model.spec)}
    if data:
        training, loss = array_training.training_net(model, data, args.answers)
        solver = fine_tuning.solver(
            net_file, weights_file if model.parameters else None, data.files, freeze=False, pretrained=pretrained
        )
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


def _write_project(project: Project, task: str, reason: str | None, args: argparse.Namespace) -> None:
    from ...data.sources.classes import NAMES_FILE
    from ...proto import to_text, write_binary
    from ...proto.record_pb2 import RecordedWeights

    net_file, deploy_file, solver_file, weights_file = _FILES
    record = RecordedWeights.FromString(project.weights.SerializeToString()).record
    record.task = task
    project.weights.MergeFromString(RecordedWeights(record=record).SerializeToString())
    project.training.task = task  # The deploy net goes by the record, since Caffe would not read the field.
    messages = {deploy_file: project.deploy, net_file: project.training, solver_file: project.solver}
    texts = {name: to_text(message) for name, message in messages.items()}
    if project.classes:
        texts[NAMES_FILE] = "".join(f"{printable(name).strip() or k}\n" for k, name in enumerate(project.classes))
    files = {name: text.encode(errors="replace") for name, text in texts.items()} | project.files
    _check_free([Path(args.out, name) for name in (NAMES_FILE, *files)], args)
    with os_errors("cannot make the folder", at=args.out):
        os.makedirs(args.out, exist_ok=True)
    write_binary(Path(args.out, weights_file), project.weights)
    for name, content in files.items():
        write_atomically(Path(args.out, name), content)

    lines = {"task": task + (f", since {reason}" if reason else "")} | project.summary
    lines["wrote"] = f"{', '.join((*files, weights_file))} in {args.out}"
    if args.data:
        lines["next"] = f"demitasse train --solver {shlex.quote(str(Path(args.out, solver_file)))}"
    for title, text in lines.items():
        print(f"{title + ':':<8} {printable(text)}")
    if not args.data:
        print("to train, import it with --data" + ", or put data in data/train and data/test" * (task == TASKS[0]))


def _check_free(files: list[Path], args: argparse.Namespace) -> None:
    if not args.overwrite and (there := next(filter(os.path.lexists, files), None)):
        raise DemitasseError("this file exists", at=there, fix="choose another --out, or give --overwrite")
