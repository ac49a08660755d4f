"""Building the nets of the tasks that give each image a row of scores: classes, labels and regression."""

import argparse
from pathlib import Path

from ...api.onnx.importer import fine_tuning
from ...api.onnx.importer.classifier import ImportedNet
from ...api.onnx.importer.fine_tuning import TrainingData
from ...api.onnx.importer.preprocessing import describe, normalize, order_channels, uncropped
from ...common.errors import DemitasseError, notice, printable, suggestion
from ...common.files import path_text
from ...data.convert.mean import mean_blob
from ...data.sources.classes import NAMES_FILE, class_numbers
from ...data.sources.records import holds_database
from ...nets.inspect.check import check_net
from ...proto import caffe_pb2 as pb
from ...proto.record_pb2 import ImagePreparation, ModelOutput
from ..named_nets import IMPORTED_NET, IMPORTED_WEIGHTS
from .base import Project
from .user_data import UserData

_MEAN_FILE = "mean.binaryproto"
_ANSWERS = {
    "CLASSES": "the chances of classes, from a softmax",
    "LABELS": "the chance of each label, from a sigmoid",
    "VALUES": "the model's own values",
}


class ImageClassifier:
    """A model whose preprocessing and last layer are fitted to the data. `targets` are the columns of a table."""

    def __init__(
        self, model: ImportedNet, files: UserData | None, targets: pb.TargetParameter | None, args: argparse.Namespace
    ) -> None:
        self.model, self._args, self.data = model, args, fine_tuning.NO_DATA
        self._summary = files.summary(targets) if files else {}
        apply_preprocessing(model, args)
        if targets and targets.kind != targets.CLASS:  # A crop could cut off what is to be found or measured.
            if model.mean is not None:
                raise DemitasseError("this task cannot use the model's mean image", fix="give --mean")
            model.transform = uncropped(model.transform, model.image_shape)
        if files:
            share = files.test_share(is_table=bool(targets))
            if share and holds_database(files.train):
                raise DemitasseError("--test-share cannot divide a database", fix="give it to convert images instead")
            data = TrainingData(files.train, files.test, targets=targets, test_share=share)
            self.data = fine_tuning.inspect_data(data, model)
        data = self.data
        if classes := _new_classes(model, data, args):
            model.replace_head(classes)
        self._is_fresh = bool(classes)
        if targets and targets.kind != targets.CLASS:
            model.meaning = ModelOutput.LABELS if targets.kind == targets.LABELS else ModelOutput.VALUES
            model.classes = data.classes
        else:
            _choose_meaning(model, data, args, fresh=bool(classes))
        if args.keep_head and data.classes and data.labels in (1, len(data.classes)):
            _match_classes(model, data.classes, args)
        if model.mean is not None:
            model.transform.mean_file = path_text(Path(args.out, _MEAN_FILE).absolute())

    def project(self, *, with_loss: bool = True) -> Project:
        """All files. The loss is the one that suits what the scores mean."""
        model, data, args = self.model, self.data, self._args
        deployed, training = fine_tuning.deploy_net(model), fine_tuning.training_net(model, data, freeze=args.freeze)
        if with_loss:
            fine_tuning.add_loss_and_accuracy(training, model, data)
        weights = Path(args.out, IMPORTED_WEIGHTS) if model.weights else None
        net = Path(args.out, IMPORTED_NET)
        solver = fine_tuning.solver(net, weights, data, freeze=args.freeze, pretrained=model.pretrained)
        head = f'; layer "{printable(model.head.name)}" starts afresh' if self._is_fresh and model.pretrained else ""
        summary = {
            "model": f"{model.name}, {check_net(deployed).parameters:,} parameters",
            **self._summary,
            "images": describe(model.transform, model.image_shape),
            "classes": f"{model.class_count}{head}{'; only the last layer learns' * args.freeze}",
            "answers": _ANSWERS[ModelOutput.Meaning.Name(model.meaning)],
        }
        project = Project(training, deployed, solver, fine_tuning.weights_of(model), summary, model.classes)
        if model.mean is not None:
            project.files[_MEAN_FILE] = mean_blob(model.mean[0, :: -1 if data.rgb else 1]).SerializeToString()
        return project


def apply_preprocessing(model: ImportedNet, args: argparse.Namespace) -> None:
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
