"""Score a trained net."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...common.errors import DemitasseError, printable
from ..arguments import COUNT, Parser, add_machine, add_trained
from ..printing import outputs_as_json, outputs_as_text

if TYPE_CHECKING:
    from ...kernels.ir.layout import Array
    from ...nets.net import Net
    from ..named_nets import TrainedModel
    from ..tasks.base import Task


class TestResult(NamedTuple):
    text: str
    """What the command prints."""
    outputs: dict[str, Array]
    loss: float
    loss_weights: Mapping[str, float]


def define(parser: Parser) -> None:
    parser.description = "Average the outputs of a net's TEST phase over its data, and score each class."
    parser.examples(
        "demitasse test --net runs/lenet-1",
        "demitasse test --net runs/pets-1 --data more-photos --mistakes worst.png",
        "demitasse test --model train_val.prototxt --weights trained.caffemodel --iterations 100",
    )
    add_trained(parser)
    add = parser.add_argument
    add("--data", metavar="PATH", help="test on these files, of a kind that import takes (default: the net's own)")
    add("--iterations", type=COUNT, metavar="N", help="the number of batches (default: each sample exactly once)")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--json", action="store_true", help="print the outputs as one JSON object")
    add("--per-class", action="store_true", help="print JSON with each class's scores and the confusion matrix too")
    add("--confusion", metavar="FILE", help="write the confusion matrix as .csv, .tsv, .json or .npy")
    add("--mistakes", metavar="FILE", help="show the worst mistakes on a .png sheet, or list all in a .csv file")
    versions = "a detector's kind of average precision (default: that of the run's solver, or Integral)"
    add("--ap-version", choices=("Integral", "MaxIntegral", "11point"), help=versions)
    add_machine(parser)


def run(args: argparse.Namespace) -> None:
    print(score(args).text)


def score(args: argparse.Namespace, on_batch: Callable[[Net], object] = lambda net: None) -> TestResult:
    """Test as the flags say, and write the files that they ask for."""
    from ...cluster import join
    from ...nets.inspect.inputs import data_layers
    from ...nets.net import Net
    from ...nets.run_folder import SOLVER
    from ...proto import caffe_pb2 as pb
    from ...proto import read_solver
    from ...solvers.distributed.agreement import check_agreement, job_fingerprint
    from ...solvers.evaluation.scoring import Scorer
    from ..image_preparation import check_against_training
    from ..named_nets import read_trained
    from ..tasks.base import Report
    from ..tasks.choice import task_of
    from ..tasks.mistakes import Mistakes

    trained = read_trained(args, None if args.data else args.batch_size, for_test=True)
    spec, task = trained.spec, task_of(trained)
    for flag in ("confusion", "mistakes"):
        if getattr(args, flag) and flag not in task.test_flags:
            raise DemitasseError(f'--{flag} is not for the task "{task.name}"', fix="leave it out")
    if args.data:
        _replace_data(trained, task, args)
    detects = any(layer.type == "DetectionEvaluate" for layer in spec.layer)
    metrics = task.metrics(trained, args)
    if not metrics and ((args.per_class and not detects) or args.confusion or args.mistakes):
        raise DemitasseError("the net has no classes to score", at=spec, expected="an Accuracy or a softmax loss layer")
    if trained.task and not data_layers(spec) and not any(layer.type == "Input" for layer in spec.layer):
        raise DemitasseError("the net has no test data", at=spec, fix="give --data")
    mistakes = Mistakes(args.mistakes, trained) if args.mistakes else None
    keep = [*(metrics.keep if metrics else ()), *(mistakes.keep if mistakes else ())]
    net = Net(spec, pb.TEST, level=spec.state.level, keep=keep, engine=args.engine, seed=0)
    if net.inputs:
        found = f"Input blobs ({', '.join(net.inputs)}), which only a program can fill"
        fix = "give the net that was trained, with a data layer for the TEST phase, or use: demitasse predict"
        raise DemitasseError("the net has no data to test on", at=spec, found=found, fix=fix)
    if not net.feeds and not args.iterations:
        raise DemitasseError("cannot tell how much data the net has", at=spec, fix="add --iterations N")
    trained.load_into(net, whole=False)
    if layers := data_layers(spec):
        if not (args.data and layers[0].type == "ImageData"):  # Its settings were made from the record.
            check_against_training(trained)
        if not args.labels:
            trained.check_class_numbers(net, layers[0])
    world = join()
    if world.ranks > 1:
        check_agreement(world, job_fingerprint(pb.SolverParameter(), [net]) | {"--iterations": args.iterations})
        with net.parameters.updating():
            world.overwrite(net.parameters.values)
    if metrics:
        metrics.start(net)
    solver = os.path.join(args.net, SOLVER)
    settings = read_solver(solver) if detects and os.path.isfile(solver) else pb.SolverParameter()
    settings.ap_version = args.ap_version or settings.ap_version
    settings.show_per_class_result = (args.per_class or not args.json) and not metrics
    scorer = Scorer(world, net, args.iterations, settings)

    def each_batch() -> None:
        if metrics:
            metrics.add(net, mistakes)
        on_batch(net)

    scores = scorer.score(each_batch=each_batch)
    assert scores is not None
    record, lines = outputs_as_json(scores[0]), [f"Tested on {scorer.samples:,} samples"]
    known = {f"class{label}": f"  {printable(name)}" for label, name in enumerate(trained.classes or ()) if detects}
    lines += [outputs_as_text({name: x}) + known.get(name.rpartition("/")[2], "") for name, x in scores[0].items()]
    report = metrics.report(world, scores[0]) if metrics else Report()
    lines += report.lines
    record = {"outputs": record, **report.details} if args.per_class and report.details else record
    record |= report.summary
    if mistakes:
        lines += mistakes.write(world)
    text = json.dumps(record) if args.json or args.per_class else "\n".join(lines)
    return TestResult(text, *scores, net.blob_loss_weights)


def _replace_data(trained: TrainedModel, task: Task, args: argparse.Namespace) -> None:
    """Give the net a TEST layer that reads all of --data, or the test data in it."""
    from ...data.preparation import testing_transform
    from ...nets.deploy.deploy_form import source_of
    from ...nets.graph.phases import included_layers
    from ...nets.inspect.inputs import data_layers, set_batch_size
    from ...proto import caffe_pb2 as pb
    from ..tasks.user_data import find_parts

    spec, layer, (train, test) = trained.spec, source_of(trained.spec), find_parts(Path(args.data))
    if layer.type == "Input" or len(data_layers(spec)) > 1:
        raise DemitasseError("--data needs a net with one data layer", at=spec, fix="give the net that was trained")
    if layer.HasField("transform_param"):
        layer.transform_param.CopyFrom(testing_transform(layer))
    for field in ("include", "exclude", "phase", "holdout_param", "feed_param"):
        layer.ClearField(field)
    layer.include.add(phase=pb.TEST)
    task.test_layer(trained, layer, test or train)
    if own := [each for each in included_layers(spec) if each.top[:1] == layer.top[:1] and not each.bottom]:
        own[0].CopyFrom(layer)
    else:
        spec.layer.insert(0, layer)
    if args.batch_size:
        set_batch_size(spec, args.batch_size)
