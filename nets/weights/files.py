"""Moving parameters to and from files: .caffemodel, Caffe's HDF5 layout, and GxM's checkpoint folders."""

import copy
import io
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import pairwise, zip_longest
from typing import Any, TypeAlias

import numpy as np

from ...common.errors import DemitasseError, Place, did_you_mean, locate, notice
from ...common.files import StrPath, as_path, write_atomically
from ...common.limits import MESSAGE_BYTES
from ...kernels.ir.layout import Array, Shape
from ...proto import blob_to_array, read_weights
from ...proto import caffe_pb2 as pb
from ...proto.binary import Piece, blob_field, message_field
from ..graph.parameter_blob import ParameterBlob
from ..graph.steps import Graph, Step
from ..run_folder import is_run, read_run
from . import hdf5
from .gxm_checkpoint import read_checkpoint
from .parameters import ParameterStore

Stored: TypeAlias = Sequence[pb.BlobProto | Array | None]
"""One layer's blobs in a file. HDF5 files have None for those that belong to an earlier layer."""


def load_weights(
    parameters: ParameterStore, paths: StrPath | Iterable[StrPath], *, left_out: Set[str] = frozenset()
) -> set[ParameterBlob]:
    """Load the layers that the net and a file both name, and return their blobs. A refusal changes nothing.

    Several files come as a list, or with commas between. Later ones override earlier ones. `left_out` are layers of the
    user's net that this one does without.
    """
    files, steps = _files(paths), parameters.steps
    arrays: dict[ParameterBlob, Array] = {}
    skipped: list[str] = []
    for path in files:
        stored = _read(path, steps)
        if (stored or steps) and stored.keys().isdisjoint({*steps, *left_out}):
            raise _no_match(path, stored, steps)
        arrays |= _arrays([(step, stored[name], path) for name, step in steps.items() if name in stored])
        skipped += [name for name in stored if name not in steps and name not in left_out]
    store_arrays(parameters, arrays)
    if files:
        _report(parameters, arrays, skipped, ", ".join(map(str, files)))
    return set(arrays)


def read_arrays(path: StrPath) -> dict[str, list[Array | None]]:
    """The blobs in a file by layer, with no net to check them against."""
    return {
        name: [blob_to_array(blob, at=path) if isinstance(blob, pb.BlobProto) else blob for blob in stored]
        for name, stored in _read(path, {}).items()
    }


def load_inline_weights(parameters: ParameterStore, graph: Graph) -> set[ParameterBlob]:
    """Load the `blobs` that the net's own description holds, except into borrowed parameters."""
    own = set(parameters.blobs)
    steps = [step for step in graph.steps if step.node.spec.blobs and own.issuperset(step.parameters)]
    arrays = _arrays([(step, step.node.spec.blobs, step.node.spec) for step in steps])
    store_arrays(parameters, arrays)
    return set(arrays)


def save_weights(graph: Graph, name: str, path: StrPath, *, diffs: bool = False, hdf5: bool | None = None) -> None:
    """Write a net's parameters atomically. By default the file is HDF5 if its name ends in .h5 or .hdf5."""
    path = as_path(path, "the weights")
    if path.lower().endswith((".h5", ".hdf5")) if hdf5 is None else hdf5:
        write_atomically(path, to_hdf5(graph, diffs=diffs))
    else:
        content = b"".join(to_pieces(graph, name, diffs=diffs))
        MESSAGE_BYTES.check(len(content), "the file to write", at=path)
        write_atomically(path, content)


def to_pieces(graph: Graph, name: str, *, diffs: bool) -> Iterator[Piece]:
    """A serialised NetParameter of every layer with its parameters, and perhaps their gradients, a layer at a time.

    Protobuf sees no array, as it would hold Python's lock.
    """
    yield pb.NetParameter(name=name).SerializeToString()
    number = pb.NodeParameter.BLOBS_FIELD_NUMBER
    for step in graph.steps:
        before = {field.name: value for field, value in step.node.spec.ListFields() if field.number < number}
        after = copy.deepcopy(step.node.spec)
        for field in (*before, "blobs", "origin"):
            after.ClearField(field)
        pieces: list[Piece] = [pb.NodeParameter(**before).SerializeToString(deterministic=True)]
        for declared, blob in zip(step.declared, step.parameters, strict=True):
            data = blob.data_mirror.read().reshape(declared.shape)
            pieces += blob_field(number, data, blob.diff_mirror.read() if diffs else None)
        pieces.append(after.SerializeToString(deterministic=True))
        yield from message_field(pb.NetParameter.LAYER_FIELD_NUMBER, pieces)
    yield graph.record


def to_hdf5(graph: Graph, *, diffs: bool = False) -> bytes:
    """A file with the arrays data/LAYER/INDEX, and perhaps diff/LAYER/INDEX. Shared data is only in its first layer."""
    buffer, written = io.BytesIO(), set[tuple[str, ParameterBlob]]()
    steps = {step.node.name: step for step in graph.steps if step.parameters}  # Namesakes share all their parameters.
    with hdf5.writing(buffer) as file:
        file.create_group("data")
        if graph.record:
            hdf5.write_array(file, "record", np.frombuffer(graph.record, np.uint8))
        for position, step in enumerate(steps.values()):
            data = _layer_group(file, "data", step.node.name, position)
            diff = _layer_group(file, "diff", step.node.name, position) if diffs else None
            for index, (declared, blob) in enumerate(zip(step.declared, step.parameters, strict=True)):
                # What a script has made two layers share must load into a net where they do not.
                shared_as = step.node.spec.param[index].name if index < len(step.node.spec.param) else ""
                if not shared_as or (shared_as, blob) not in written:
                    written.add((shared_as, blob))
                    hdf5.write_array(data, f"{index}", blob.data_mirror.read().reshape(declared.shape))
                if diffs:
                    hdf5.write_array(diff, f"{index}", blob.diff_mirror.read().reshape(declared.shape))
    return buffer.getvalue()


def _layer_group(file: Any, root: str, name: str, position: int) -> Any:
    """A layer's HDF5 group. Slashes nest; a name that is no path, or looks like an index, becomes an attribute."""
    if not re.search(r"(^|/)\.?(/|$)|/\d+(/|$)|^#|\0", name):
        return file.require_group(f"{root}/{name}")
    group = file.create_group(f"{root}/#{position}")
    group.attrs["name"] = np.frombuffer(name.encode() + b"\n", np.uint8)  # An attribute cannot be empty.
    return group


def _read_hdf5(path: StrPath) -> dict[str, Stored]:
    import h5py

    layers: dict[str, Stored] = {}

    def visit(place: str | bytes, group: Any) -> None:
        if isinstance(group, h5py.Group):
            name = os.fsdecode(np.asarray(group.attrs["name"]).tobytes()[:-1] if "name" in group.attrs else place)
            keys = {key for key in group if str(key).isdecimal() and group.get(key, getclass=True) is not h5py.Group}
            if (count := max(map(int, keys), default=-1) + 1) > 2**16:
                raise hdf5.WrongContent(f'layer "{name}" has a blob number {count - 1}')
            if keys:
                layers[name] = [hdf5.read_array(group, f"{i}") if f"{i}" in keys else None for i in range(count)]

    with hdf5.reading(path, "weights") as file:
        if not isinstance(file.get("data", getlink=True), h5py.HardLink) or not isinstance(file["data"], h5py.Group):
            raise hdf5.WrongContent(f'{_listed(file) or "nothing"} at the top, but no group "data"')
        file["data"].visititems(visit)
    return layers


def _files(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes | io.IOBase):
        return [file for path in paths for file in _files(path)]
    path = as_path(paths, "the weights")
    if "," in path and not os.path.exists(path) and not isinstance(paths, os.PathLike):
        return [part.strip() for part in path.split(",")]
    return [read_run(path).weights if is_run(path) else path]


def _read(path: StrPath, steps: Mapping[str, Step]) -> Mapping[str, Stored]:
    if os.path.isdir(path):
        return read_checkpoint(path, steps)
    stored: dict[str, Stored] = _read_hdf5(path) if hdf5.is_hdf5(path) else dict(read_weights(path))
    # Intel Caffe's BatchNorm swallows the Scale after it, and saves that layer's blobs behind its own three.
    for norm, scale in pairwise(step.node for step in steps.values()):
        blobs = stored.get(norm.name, ())
        if (norm.type, scale.type) == ("BatchNorm", "Scale") and len(blobs) > 3 and scale.name not in stored:
            stored[norm.name], stored[scale.name] = blobs[:3], blobs[3:]
    return stored


def _arrays(layers: list[tuple[Step, Stored, Place]]) -> dict[ParameterBlob, Array]:
    """The stored values, checked against the net."""
    arrays: dict[ParameterBlob, Array] = {}
    pairs = (pair for step, stored, _ in layers for pair in zip(step.parameters, stored, strict=False))
    given = {blob for blob, each in pairs if each is not None}
    for step, stored, at in layers:
        shapes = [parameter.shape for parameter in step.declared]
        if given.issuperset(step.parameters[len(stored) :]):  # HDF5 files lack the blobs that other layers have.
            stored = [*stored, *[None] * len(shapes[len(stored) :])]
        ranks = [len(blob.shape.dim) for blob in stored if isinstance(blob, pb.BlobProto)]
        if step.node.type == "LSTM" and ranks == [2, 2, 1] != [len(shape) for shape in shapes]:
            stored = [stored[0], stored[2], stored[1]]  # From caffe_ocr's Lstm, which has its bias last.
        what = f'a stored blob of layer "{step.node.name}"'
        found = [_array(blob, shape, what, at) for blob, shape in zip_longest(stored, shapes)]
        if len(found) != len(shapes) or any(
            blob not in given if array is None else array.shape != shape
            for array, shape, blob in zip(found, shapes, step.parameters, strict=True)
        ):
            raise DemitasseError(
                f'the weights of layer "{step.node.name}" do not fit the net',
                at=at,
                found=f"shapes {[array.shape for array in found if array is not None]}",
                expected=f"{shapes}",
                fix="restore the layer's settings and input size, or rename it to learn it afresh",
            )
        arrays |= {blob: array for blob, array in zip(step.parameters, found, strict=True) if array is not None}
    return arrays


def _array(blob: pb.BlobProto | Array | None, shape: Shape | None, what: str, at: Place) -> Array | None:
    if not isinstance(blob, pb.BlobProto):
        return blob
    array = blob_to_array(blob, at=at, what=what)
    # Old files give every blob four axes, with ones in front. C3D gives a bias five.
    axes = 4 if blob.HasField("num") else 5 if shape and len(shape) == 1 else 0
    old = shape is not None and array.shape == (1,) * (axes - len(shape)) + shape
    return array.reshape(shape) if old else array


def store_arrays(parameters: ParameterStore, arrays: Mapping[ParameterBlob, Array]) -> None:
    """Give parameters these values, and count them as loaded."""
    for blob, array in arrays.items():
        blob.data_mirror.write(array.reshape(blob.shape))
    parameters.loaded.update(arrays)


def _report(parameters: ParameterStore, arrays: Mapping[ParameterBlob, Array], skipped: list[str], files: str) -> None:
    steps = parameters.steps.items()
    loaded = [name for name, step in steps if all(blob in arrays for blob in step.parameters)]
    fresh = [name for name, step in steps if not parameters.loaded.issuperset(step.parameters)]
    parts = [f"loaded {len(loaded)} of {len(steps)} layers ({_listed(loaded, 4) or 'none'})"]
    if skipped:
        parts.append(f"skipped {_listed(skipped)}, which the net lacks")
    if fresh:
        parts.append(f"no weights for {_listed(fresh, len(fresh))}, left as initialised")
    (notice if skipped or fresh else logging.getLogger("demitasse").info)(locate("; ".join(parts), at=files))
    if broken := [blob.name for blob, array in arrays.items() if not np.isfinite(array).all()]:
        notice(locate(f"there are NaNs or infinities in {_listed(broken)}", at=files))


def _no_match(path: StrPath, stored: Mapping[str, Stored], steps: Mapping[str, Step]) -> DemitasseError:
    guesses = (f'"{name}" to "{guess}"' for name in list(steps)[:20] if (guess := did_you_mean(name, stored)))
    guess = next(guesses, None)
    return DemitasseError(
        "these weights match no layer of the net",
        at=path,
        found=f"weights for {_listed(stored) or 'no layer'}",
        expected=f"weights for {_listed(steps) or 'no layer'}",
        fix="layers are matched by their exact names" + (f": rename {guess}?" if guess else ""),
    )


def _listed(names: Iterable[str], limit: int = 12) -> str:
    quoted = [f'"{name}"' for name in names]
    return ", ".join(quoted[:limit]) + (f" and {len(quoted) - limit} more" if len(quoted) > limit else "")
