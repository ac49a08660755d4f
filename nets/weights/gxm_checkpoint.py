"""GxM's checkpoints: a folder with a headerless file for each tensor, named after the top of its node."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice, os_errors
from ...common.files import StrPath, read_bytes
from ...kernels.ir.layout import Array
from ...proto.binary import as_float32
from ...proto.dialects.gxm_net import BATCH_NORM_SUFFIX, SCALE_SUFFIX
from ...proto.dialects.gxm_solver import find_progress, find_tensors, read_progress
from ..graph.steps import Step

BLOCK_VARIABLE = "DEMITASSE_GXM_BLOCK"
_TEXT_CHARACTERS = b"0123456789.+-eEinfa \t\r\n"
# What a file's name ends with, and what the name of the layer that takes it ends with.
_OWNERS = {"_fp_wt": "", "_wt": "", "_scale": SCALE_SUFFIX, "_mean": BATCH_NORM_SUFFIX}


def read_checkpoint(folder: StrPath, steps: Mapping[str, Step], *, history: bool = False) -> dict[str, list[Array]]:
    """The arrays of each layer that the folder has, or their solver history. Layers that the net lacks have none."""
    reader = _Reader(Path(folder), "_history" if history else "")
    layers = {name: arrays for name, step in steps.items() if (arrays := reader.read(step, steps))}
    layers |= {name: [] for name in reader.layers_of_unread_files() if name not in steps}
    if not layers and not history:
        expected = "a .caffemodel, or a GxM checkpoint folder with files such as conv1_wt"
        raise DemitasseError("this folder holds no weights that can be loaded", at=folder, expected=expected)
    return layers


class _Reader:
    def __init__(self, folder: Path, ending: str) -> None:
        self.folder, self.ending = folder, ending
        self._place, self._start = find_tensors(folder)
        self.opened: set[str] = set()

    def read(self, step: Step, steps: Mapping[str, Step]) -> list[Array] | None:
        """The layer's parameters, unless the folder lacks them."""
        name, kind = step.node.name, step.node.type
        if kind == "BatchNorm":
            return None if self.ending else self._statistics(name.removesuffix(BATCH_NORM_SUFFIX), step)
        if kind == "Scale":
            return self._vectors(name.removesuffix(SCALE_SUFFIX), ("_scale", "_shift"), step)
        if kind == "Convolution":
            fused = name + BATCH_NORM_SUFFIX in steps and name not in step.node.spec.top
            weights = self._filters(name, step, blocked=not fused)
        else:
            weights = self._matrix(name, step) if kind == "InnerProduct" else None
        # GxM stores biases, but never applied them.
        return None if weights is None else [weights, *(np.zeros(bias.shape, np.float32) for bias in step.declared[1:])]

    def layers_of_unread_files(self) -> list[str]:
        with os_errors("cannot read the folder", at=self.folder):
            files = sorted(set(os.listdir(self._place)) - self.opened)
        files = [file.removeprefix(self._start) for file in files if file.startswith(self._start)]
        endings = ((file, next(filter(file.endswith, _OWNERS), None)) for file in files)
        return [file.removesuffix(ending) + _OWNERS[ending] for file, ending in endings if ending]

    def _filters(self, top: str, step: Step, *, blocked: bool) -> Array | None:
        shape = step.declared[0].shape
        if len(shape) != 4 or not (path := self._find(top + "_wt")):
            return None
        outputs, inputs, height, width = shape
        # An image's three channels may have a fourth beside them.
        counts = [outputs * channels * height * width for channels in ([3, 4] if inputs == 3 else [inputs])]
        values = _values(path, counts, step)
        stored = values.size // (outputs * height * width)
        if blocked:
            k, c = self._block(outputs), self._block(stored)
            pair = 2 if step.node.spec.dtype == "bfloat16" and c % 2 == 0 else 1
            values = values.reshape(outputs // k, stored // c, height, width, c // pair, k, pair)
            values = values.transpose(0, 5, 1, 4, 6, 2, 3)
        return values.reshape(outputs, stored, height, width)[:, :inputs]

    def _matrix(self, top: str, step: Step) -> Array | None:
        if not (path := self._find(top + "_fp_wt")):
            return None
        if self.ending and _is_text(read_bytes(path, "checkpoint")):  # GxM writes these wrongly.
            notice(locate("GxM's text history of this layer is unusable, so it starts from zero", at=path))
            return None
        outputs, inputs = step.declared[0].shape
        if outputs == 1000:
            k, c = 10, next(size for size in (64, 16, 1) if inputs % size == 0)
        else:
            k, c = self._block(outputs), self._block(inputs)
        values = _values(path, [outputs * inputs], step).reshape(outputs // k, inputs // c, c, k)
        return values.transpose(0, 3, 1, 2).reshape(outputs, inputs)

    def _vectors(self, top: str, suffixes: tuple[str, str], step: Step) -> list[Array] | None:
        first, second = (self._find(top + suffix) for suffix in suffixes)
        if first and second:
            return [_values(path, [math.prod(step.declared[0].shape)], step) for path in (first, second)]
        if present := first or second:
            missing = top + suffixes[bool(first)] + self.ending
            raise DemitasseError(f'this checkpoint has "{present.name}", but not "{missing}"', at=self.folder)
        return None

    def _statistics(self, top: str, step: Step) -> list[Array] | None:
        if not (sums := self._vectors(top, ("_mean", "_var"), step)):
            return None
        if not (np.isfinite(sums).all() and sums[1].min() >= 0 and sums[1].any()):
            text = "some batch-norm statistics are unusable, as GxM's binary ones are without MPI; training renews them"
            notice(locate(text, at=self.folder))
            return None
        if progress := find_progress(self.folder):
            divisor = read_progress(progress)[1]
        else:
            text = 'there is no file "checkpoint" to give the batch-norm divisor; taking that of a long run'
            notice(locate(text, at=self.folder))
            divisor = 1 / max(1 - step.node.spec.batch_norm_param.moving_average_fraction, 1e-9)
        return [*sums, np.array([divisor], np.float32)]

    def _block(self, channels: int) -> int:
        """How many channels lie together. That depends on the processor that wrote the files, which they do not say."""
        given = os.environ.get(BLOCK_VARIABLE)
        if given not in (None, "32", "64"):
            raise DemitasseError(f"{BLOCK_VARIABLE} is wrong", found=given, expected="32 or 64")
        blocks = {most: channels if channels < int(most) else math.gcd(channels, int(most)) for most in ("32", "64")}
        if given is None and blocks["32"] != blocks["64"]:
            text = f"taking these files to come from a processor with AVX-512; if not, set {BLOCK_VARIABLE}=32"
            notice(locate(text, at=self.folder))
        return blocks[given or "64"]

    def _find(self, name: str) -> Path | None:
        """A tensor's file. In a folder with a short name, a top's first slashes stay; later ones are underscores."""
        kept = [name[:cut] + name[cut:].replace("/", "_") for cut in range(10)]
        for spelling in dict.fromkeys(self._start + each.lstrip("/") + self.ending for each in (*kept, name)):
            path = self._place / spelling
            if ".." not in spelling.split("/") and os.path.isfile(path):
                self.opened.add(path.name)
                return path
        return None


def _is_text(content: bytes) -> bool:
    return not content.translate(None, _TEXT_CHARACTERS)


def _values(path: Path, counts: list[int], step: Step) -> Array:
    """The numbers of a binary or a text file, which must be one of these many."""
    content = read_bytes(path, "checkpoint")
    try:
        values = np.array(content.split(), np.float64) if _is_text(content) else np.frombuffer(content, "<f4")
    except ValueError:
        raise DemitasseError("this checkpoint file is damaged", at=path, expected="float32 values, or text") from None
    if values.size not in counts:
        raise DemitasseError(
            f'the weights of layer "{step.node.name}" do not fit the net',
            at=path,
            found=f"{values.size:,} values",
            expected=f"{counts[0]:,}, for the shape {step.declared[0].shape}",
            fix="restore the node's settings and input size, or rename its top to learn it afresh",
        )
    return as_float32(values, "this checkpoint file", at=path)
