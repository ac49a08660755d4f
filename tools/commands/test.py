"""Score a trained net."""

from __future__ import annotations

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ...common.errors import DemitasseError, printable
from ..arguments import COUNT, Parser, add_machine, add_trained
from ..output_names import output_format
from ..printing import outputs_as_json, outputs_as_text

if TYPE_CHECKING:
    from ...kernels.ir.layout import Array
    from ...nets.net import Net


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
        "demitasse test --model train_val.prototxt --weights trained.caffemodel --iterations 100",
    )
    add_trained(parser)
    add = parser.add_argument
    add("--iterations", type=COUNT, metavar="N", help="the number of batches (default: each sample exactly once)")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--json", action="store_true", help="print the outputs as one JSON object")
    add("--per-class", action="store_true", help="print JSON with each class's accuracy and the confusion matrix too")
    add("--confusion", metavar="FILE", help="write the confusion matrix as .csv, .tsv, .json or .npy")
    versions = "a detector's kind of average precision (default: that of the run's solver, or Integral)"
    add("--ap-version", choices=("Integral", "MaxIntegral", "11point"), help=versions)
    add_machine(parser)


def run(args: argparse.Namespace) -> None:
    print(score(args).text)


def score(args: argparse.Namespace, on_batch: Callable[[Net], object] = lambda net: None) -> TestResult:
    """Test as the flags say, and write the confusion matrix if they ask for it."""
    from ...cluster import join
    from ...nets.deploy.confusion import Confusion, scoring_layer
    from ...nets.inspect.inputs import data_layers
    from ...nets.net import Net
    from ...nets.run_folder import SOLVER
    from ...proto import caffe_pb2 as pb
    from ...proto import read_solver
    from ...solvers.distributed.agreement import check_agreement, job_fingerprint
    from ...solvers.evaluation.scoring import Scorer
    from ..class_scores import MATRIX_CLASSES, MATRIX_FORMATS, classes_as_json, classes_as_text, write_matrix
    from ..image_preparation import check_against_training
    from ..named_nets import read_trained

    trained = read_trained(args, args.batch_size)
    spec, scoring = trained.spec, scoring_layer(trained.spec)
    detects = any(layer.type == "DetectionEvaluate" for layer in spec.layer)
    if not scoring and ((args.per_class and not detects) or args.confusion):
        raise DemitasseError("the net has no classes to score", at=spec, expected="an Accuracy or a softmax loss layer")
    if args.confusion:
        output_format(args.confusion, MATRIX_FORMATS)
    net = Net(spec, pb.TEST, level=spec.state.level, keep=scoring.bottom if scoring else [], engine=args.engine, seed=0)
    if net.inputs:
        found = f"Input blobs ({', '.join(net.inputs)}), which only a program can fill"
        fix = "give the net that was trained, with a data layer for the TEST phase, or use: demitasse predict"
        raise DemitasseError("the net has no data to test on", at=spec, found=found, fix=fix)
    if not net.feeds and not args.iterations:
        raise DemitasseError("cannot tell how much data the net has", at=spec, fix="add --iterations N")
    trained.load_into(net, whole=False)
    if layers := data_layers(spec):
        check_against_training(trained)
        if not args.labels:
            trained.check_class_numbers(net, layers[0])
    world = join()
    if world.ranks > 1:
        check_agreement(world, job_fingerprint(pb.SolverParameter(), [net]) | {"--iterations": args.iterations})
        with net.parameters.updating():
            world.overwrite(net.parameters.values)
    confusion = Confusion(net, scoring) if scoring else None
    if confusion and args.confusion:
        MATRIX_CLASSES.check(confusion.classes, "the confusion matrix", at=args.confusion)
    solver = os.path.join(args.net, SOLVER)
    settings = read_solver(solver) if detects and os.path.isfile(solver) else pb.SolverParameter()
    settings.ap_version = args.ap_version or settings.ap_version
    settings.show_per_class_result = args.per_class or not args.json
    scorer = Scorer(world, net, args.iterations, settings)

    def each_batch() -> None:
        if confusion:
            confusion.add()
        on_batch(net)

    scores = scorer.score(each_batch=each_batch)
    assert scores is not None
    record, lines = outputs_as_json(scores[0]), [f"Tested on {scorer.samples:,} samples"]
    known = {f"class{label}": f"  {printable(name)}" for label, name in enumerate(trained.classes or ()) if detects}
    lines += [outputs_as_text({name: x}) + known.get(name.rpartition("/")[2], "") for name, x in scores[0].items()]
    if confusion:
        confusion.counts = sum(map(Counter, world.gather(dict(confusion.counts))), Counter())
        names = trained.names(confusion.classes)
        lines += classes_as_text(confusion, names)
        if args.per_class:
            record = {"outputs": record, **classes_as_json(confusion, names)}
    if confusion and args.confusion and not world.rank:
        write_matrix(args.confusion, confusion, names)
    text = json.dumps(record) if args.json or args.per_class else "\n".join(lines)
    return TestResult(text, *scores, net.blob_loss_weights)
