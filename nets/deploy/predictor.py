"""Running the deploy form of a net on samples, whatever their number and sizes."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..inspect.check import check_net
from ..net import Net
from .deploy_form import Deployed, deploy
from .record import meaning_of

K = TypeVar("K")


class Predictor:
    """Runs a net on samples for `blob`, or else for its answer. `shape` is the first's. Load weights into `net`."""

    def __init__(
        self, spec: pb.NetParameter, shape: Shape, batch_size: int, blob: str | None = None, engine: str | None = None
    ) -> None:
        deployed, self._batch_size = _deployed(spec, shape, batch_size, [blob] if blob else [])
        self.output = deployed.outputs[0]
        self.net = Net(deployed.spec, pb.TEST, keep=[self.output], engine=engine, seed=0)
        self.meaning = meaning_of(deployed.spec, self.output, self.net.blobs[self.output].shape[1:])
        self._input = self.net.blobs[deployed.input]
        if others := self.net.inputs[1:]:
            found, fix = ", ".join(others), "fill them from Python"
            raise DemitasseError("the net needs other inputs beside the images", at=spec, found=found, fix=fix)

    def run(self, samples: Iterable[tuple[K, Array]]) -> Iterator[tuple[K, Array]]:
        """For each key and sample, the key and the result."""
        size = self._batch_size
        for shape, alike in itertools.groupby(samples, lambda pair: pair[1].shape):
            self._input.reshape(size, *shape)
            while batch := list(itertools.islice(alike, size)):
                keys, arrays = zip(*batch, strict=True)
                self._input.data_mirror.write(np.array(arrays + arrays[-1:] * (size - len(batch))))
                self.net.run_forward()
                results = self.net.blobs[self.output].data_mirror.read().astype(np.float32, copy=False)
                yield from zip(keys, results if results.shape[:1] == (size,) else [results], strict=False)


def _deployed(spec: pb.NetParameter, shape: Shape, wanted: int, blobs: list[str]) -> tuple[Deployed, int]:
    """The deploy form, and a batch size at which its output has a row for each sample.

    A Reshape may allow only the net's own. Without any, samples go one at a time, and each gets the whole output.
    """
    for size in (wanted, None, 1):
        with suppress(DemitasseError):
            deployed = deploy(spec, batch_size=size, shape=shape, blobs=blobs)
            shapes = check_net(deployed.spec).blobs
            if shapes[deployed.outputs[0]][:1] == shapes[deployed.input][:1]:
                return deployed, shapes[deployed.input][0]
    return deploy(spec, shape=shape, blobs=blobs), 1
