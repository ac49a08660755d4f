"""Reading the net that a command line names: a description, perhaps with weights, a run, or what `import` wrote."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..common.errors import DemitasseError, notice
from ..data.sources.classes import read_names
from ..nets.deploy.record import first_renumbered, read_record
from ..nets.graph.phases import in_state
from ..nets.inspect.check import natural_phase
from ..nets.inspect.inputs import classes_of, set_batch_size
from ..nets.lookup import find_net
from ..nets.net import Net
from ..nets.run_folder import is_run, read_run
from ..nets.weights.files import load_weights
from ..proto import caffe_pb2 as pb
from ..proto import read_net
from ..proto.record_pb2 import ImagePreparation, ModelRecord

IMPORTED_NET, IMPORTED_DEPLOY, IMPORTED_SOLVER = "net.prototxt", "deploy.prototxt", "solver.prototxt"
IMPORTED_WEIGHTS = "weights.caffemodel"


def read_spec(
    path: Path, phase: pb.Phase, batch_size: int | None, stages: Iterable[str] = (), level: int | None = None
) -> pb.NetParameter:
    """The net in `phase`, whatever its file says, and with another batch size or level and more stages if given."""
    spec = in_state(read_net(path), phase, pb.NetState(stage=stages, level=level))
    if batch_size:
        set_batch_size(spec, batch_size)
    return spec


def chosen_net(args: argparse.Namespace) -> pb.NetParameter:
    """The net that --net, --phase, --stage and --level describe."""
    spec = read_net(read_run(args.net).net if is_run(args.net) else find_net(args.net))
    spec.state.stage.extend(args.stage)
    if args.level is not None:
        spec.state.level = args.level
    spec.state.phase = {"train": pb.TRAIN, "test": pb.TEST}[args.phase] if args.phase else natural_phase(spec)
    return spec


class TrainedModel(NamedTuple):
    """A net's description, with the files of its weights and what is known of its classes and inputs."""

    spec: pb.NetParameter
    """The net in the TEST phase."""
    weights: list[str]
    classes: list[str] | None
    record: ModelRecord | None
    """The record of the last weights, if they have one."""

    @property
    def task(self) -> str:
        """The task that the net states, or else its weights. It is empty if neither does."""
        return self.spec.task or (self.record.task if self.record else "")

    @property
    def image(self) -> ImagePreparation | None:
        """How images were prepared in training, if the record says."""
        return self.record.input[0].image if self.record and self.record.input[0].HasField("image") else None

    def names(self, count: int) -> list[str]:
        """A name for each of so many classes. One that has none goes by its number."""
        names = self.classes or []
        if (count, len(names)) == (1, 2):  # One score for two classes is that of the second.
            return names[1:]
        if names and len(names) != count:
            notice(f"there are {len(names)} class names, but the net scores {count} classes")
        return [*names[:count], *map(str, range(len(names), count))]

    def load_into(self, net: Net, *, whole: bool = True) -> None:
        """Load the weights. If they must be `whole`, refuse when any layer is left without."""
        if not net.params and not self.weights:
            return
        if not self.weights:
            raise DemitasseError("the net needs weights", fix="add --weights FILE, or give a run folder as --net")
        left_out = {layer.name for layer in self.spec.layer} - net.layer_dict.keys()
        load_weights(net.parameters, self.weights, left_out=left_out)
        loaded = net.parameters.loaded
        fresh = [step.node for step in net.parameters.steps.values() if not loaded.issuperset(step.parameters)]
        if fresh and whole:
            fix = "give the weights that were trained with this net; after import, train it first and name the run"
            raise fresh[0].error("the layer has no weights, so the results would mean nothing", fix=fix)

    def check_class_numbers(self, net: Net, source: pb.NodeParameter) -> None:
        """Refuse test data, from the layer `source`, that numbers the classes otherwise than the loaded model."""
        own = classes_of(self.spec) or []
        whole = net.parameters.loaded.issuperset(net.parameters.blobs)  # A fresh last layer has no classes yet.
        if whole and (numbers := first_renumbered(own, self.classes or [])):
            cause = "the test data numbers its classes differently from the model"
            found, expected = f'"{own[numbers[0]]}" as class {numbers[0]}', f"class {numbers[1]}"
            fix = "list the model's classes in a labels.txt among the class folders, and convert any database again"
            raise DemitasseError(cause, at=source, found=found, expected=expected, fix=fix)


def read_trained(args: argparse.Namespace, batch_size: int | None = None, *, for_test: bool = False) -> TrainedModel:
    """Read the model that the flags of `add_trained` name. Of an imported one, only a test takes the training net."""
    run = read_run(args.net) if os.path.isdir(args.net) and is_run(args.net) else None
    imported = not run and all(Path(args.net, name).is_file() for name in (IMPORTED_DEPLOY, IMPORTED_WEIGHTS))
    if imported:
        path = Path(args.net, IMPORTED_NET)
        path = path if for_test and path.is_file() else path.with_name(IMPORTED_DEPLOY)
    else:
        path = run.test_net if run else find_net(args.net)
    spec = read_spec(path, pb.TEST, batch_size, args.stage, args.level)
    files = [args.weights] if args.weights and os.path.exists(args.weights) else (args.weights or "").split(",")
    weights = [str(read_run(file).weights) if is_run(file) else file for file in files if file]
    weights = weights or ([str(run.weights)] if run else [os.path.join(args.net, IMPORTED_WEIGHTS)] * imported)
    record = read_record(weights[-1]) if weights else None
    if args.labels:
        classes: list[str] | None = read_names(Path(args.labels))
    else:
        classes = list(record.output[0].class_name if record else ()) or (run and run.classes) or classes_of(spec)
    return TrainedModel(spec, weights, classes, record)
