"""Score a trained net."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError
from ..arguments import COUNT, Parser, add_machine, add_trained, examples
from ..output_names import output_format
from ..printing import outputs_as_json, outputs_as_text

if TYPE_CHECKING:
    from ...nets.net import Net
    from ...proto import caffe_pb2 as pb
    from ..named_nets import TrainedModel


def define(parser: Parser) -> None:
    parser.description = "Average the outputs of a net's TEST phase over its data, and score each class."
    parser.epilog = examples(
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
    add_machine(parser)


def run(args: argparse.Namespace) -> None:
    from ...cluster import join
    from ...nets.deploy.confusion import Confusion, scoring_layer
    from ...nets.net import Net
    from ...proto import caffe_pb2 as pb
    from ...solvers.distributed.agreement import check_agreement, job_fingerprint
    from ...solvers.evaluation.scoring import Scorer
    from ..class_scores import MATRIX_CLASSES, MATRIX_FORMATS, classes_as_json, classes_as_text, write_matrix
    from ..named_nets import read_trained

    trained = read_trained(args, args.batch_size)
    spec, scoring = trained.spec, scoring_layer(trained.spec)
    if not scoring and (args.per_class or args.confusion):
        raise DemitasseError("the net has no classes to score", at=spec, expected="an Accuracy or a softmax loss layer")
    if args.confusion:
        output_format(args.confusion, MATRIX_FORMATS)
    net = Net(spec, pb.TEST, level=spec.state.level, keep=scoring.bottom if scoring else [], engine=args.engine, seed=0)
    _check_data(net, spec, args.iterations)
    trained.load_into(net, whole=False)
    _check_as_in_training(trained, net, named=bool(args.labels))
    world = join()
    if world.ranks > 1:
        check_agreement(world, job_fingerprint(pb.SolverParameter(), [net]) | {"--iterations": args.iterations})
        with net.parameters.updating():
            world.overwrite(net.parameters.values)
    confusion = Confusion(net, scoring) if scoring else None
    if confusion and args.confusion:
        MATRIX_CLASSES.check(confusion.classes, "the confusion matrix", at=args.confusion)
    scorer = Scorer(world, net, args.iterations)
    scores = scorer.score(each_batch=confusion.add if confusion else lambda: None)
    assert scores is not None
    record, lines = outputs_as_json(scores[0]), [f"Tested on {scorer.samples:,} samples"]
    lines += [outputs_as_text({name: output}) for name, output in scores[0].items()]
    if confusion:
        confusion.counts = sum(map(Counter, world.gather(dict(confusion.counts))), Counter())
        names = trained.names(confusion.classes)
        lines += classes_as_text(confusion, names)
        if args.per_class:
            record = {"outputs": record, **classes_as_json(confusion, names)}
    print(json.dumps(record) if args.json or args.per_class else "\n".join(lines))
    if confusion and args.confusion and not world.rank:
        write_matrix(args.confusion, confusion, names)


def _check_data(net: Net, spec: pb.NetParameter, iterations: int | None) -> None:
    if net.inputs:
        found = f"Input blobs ({', '.join(net.inputs)}), which only a program can fill"
        fix = "give the net that was trained, with a data layer for the TEST phase, or use: demitasse predict"
        raise DemitasseError("the net has no data to test on", at=spec, found=found, fix=fix)
    if not net.feeds and not iterations:
        raise DemitasseError("cannot tell how much data the net has", at=spec, fix="add --iterations N")


def _check_as_in_training(trained: TrainedModel, net: Net, *, named: bool) -> None:
    """Refuse test data that numbers the classes otherwise than the model, unless --labels has `named` them."""
    from ...nets.deploy.record import first_renumbered
    from ...nets.inspect.inputs import classes_of, data_layers
    from ..image_preparation import check_against_training

    layers, own, theirs = data_layers(trained.spec), classes_of(trained.spec) or [], trained.classes or []
    if not layers:
        return
    check_against_training(trained)
    whole = net.parameters.loaded.issuperset(net.parameters.blobs)  # A fresh last layer has no classes yet.
    if whole and not named and (numbers := first_renumbered(own, theirs)):
        raise DemitasseError(
            "the test data numbers its classes differently from the model",
            at=layers[0],
            found=f'"{own[numbers[0]]}" as class {numbers[0]}',
            expected=f"class {numbers[1]}",
            fix="list the model's classes in a labels.txt among the class folders, and convert any database again",
        )
