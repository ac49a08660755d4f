"""What a task supplies to `import`, `test` and `predict`."""

from __future__ import annotations

import argparse
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ...cluster import World
from ...kernels.ir.layout import Array
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from .mistakes import Mistakes
from .user_data import UserData

if TYPE_CHECKING:  # It needs the onnx extra, which `test` and `predict` do without.
    from ..imported_models import FoundModel

IMAGE_FLAGS = "size", "mean", "std", "channels"
"""The flags of `import` that say what a model expects of its images."""


@dataclass
class Project:
    """What `import` writes. It puts the task's name into the training net and into the record of the weights."""

    training: pb.NetParameter
    deploy: pb.NetParameter
    solver: pb.SolverParameter
    weights: pb.NetParameter
    """From `weights_message`, with a record."""
    summary: dict[str, str]
    """The lines to print, by their titles."""
    classes: Sequence[str] | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    """Others for the folder, by name."""


@dataclass
class Report:
    """A test's results, beside the means of the net's outputs."""

    lines: list[str] = field(default_factory=list)
    summary: dict[str, object] = field(default_factory=dict)
    """For --json and --per-class."""
    details: dict[str, object] = field(default_factory=dict)
    """For --per-class alone."""


class Metrics(ABC):
    """Scores a test, a batch at a time."""

    keep: Sequence[str] = ()
    """The blobs that `add` reads."""

    def start(self, net: Net) -> None:  # noqa: B027  Most need nothing.
        """Prepare for a test of this net."""

    @abstractmethod
    def add(self, net: Net, mistakes: Mistakes | None) -> None:
        """Count the batch of the last pass, and offer its samples to `mistakes`."""

    @abstractmethod
    def report(self, world: World, outputs: Mapping[str, Array]) -> Report:
        """The results of all ranks, each of which calls this."""


class Task(ABC):
    name: ClassVar[str]
    import_flags: ClassVar[tuple[str, ...]] = ()
    """The flags of `import` that it obeys, beside --data. Others are refused."""
    test_flags: ClassVar[tuple[str, ...]] = ()
    """Likewise for `test`: of "confusion" and "mistakes"."""
    predict_flags: ClassVar[tuple[str, ...]] = ("top",)
    """Likewise for `predict`: of "top" and "min_score"."""

    @abstractmethod
    def recognise(self, data: UserData) -> str | None:
        """If the files can be this task's, why, as in "each image has a mask". Two tasks that say so are a doubt."""

    @abstractmethod
    def build(self, model: FoundModel, data: UserData | None, args: argparse.Namespace) -> Project:
        """Put data layers, a head, a loss and a solver around a model. Nothing is written yet."""

    @abstractmethod
    def test_layer(self, trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
        """Make `layer`, a copy of the net's data layer, read other files for a test."""

    @abstractmethod
    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics | None:
        """What scores a test, if there is more to say than the net's outputs."""

    @abstractmethod
    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        """Print or write the answers for `args.images`, and give the exit status."""
