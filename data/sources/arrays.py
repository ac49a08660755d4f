"""Sources that are one array for each top, with the samples along the first axis."""

from collections.abc import Sequence

from ...proto import DemitasseError, resolve_path
from ...proto import caffe_pb2 as pb
from ..source import Array, Indices, Samples, Shape, Source
from .numpy_files import Rows, is_npz, open_npy, read_npz


class Arrays(Source):
    def __init__(self, node: pb.NodeParameter, arrays: Sequence[Rows], name: str, *, images: bool) -> None:
        self._node, self._arrays, self._name, self.images = node, arrays, name, images
        self.size = len(arrays[0])

    def read(self, indices: Indices) -> Samples:
        first, *others = (array[indices] for array in self._arrays)
        return as_images(self._node, first) if self.images else first, others

    def describe(self, index: int) -> str:
        return f"{'image' if self.images else 'row'} {index} of {self._name}"


def open_numpy(node: pb.NodeParameter) -> Arrays:
    """The source of a NumpyData layer."""
    settings, field = node.numpy_data_param, "numpy_data_param.source"
    paths = [resolve_path(source, node, f"{field}[{i}]") for i, source in enumerate(settings.source or [""])]
    if len(paths) == 1 and is_npz(paths[0]):
        arrays: Sequence[Rows] = read_npz(paths[0], settings.key or node.top)
    elif settings.key:
        raise DemitasseError("key needs a single .npz file as the source", at=node, field="numpy_data_param.key")
    else:
        arrays = list(map(open_npy, paths))
    if len(arrays) != len(node.top):
        cause, fix = f"there are {len(node.top)} tops for {len(arrays)} arrays", "give a source, or a key, for each top"
        raise DemitasseError(cause, at=node, field=field, fix=fix)
    name = str(paths[0])
    check_shapes(node, [array.shape for array in arrays], name)
    return Arrays(node, arrays, name, images=settings.channels_last or node.HasField("transform_param"))


def check_shapes(node: pb.NodeParameter, shapes: Sequence[Shape], name: str) -> None:
    """Refuse arrays that do not have a row for each sample."""
    if not all(shape and all(shape[1:]) and shape[0] == shapes[0][0] for shape in shapes):
        found = ", ".join(f'"{top}" is {shape}' for top, shape in zip(node.top, shapes, strict=True))
        expected = "the same number of samples along each first axis, and no empty axis"
        raise DemitasseError(f"the arrays of {name} do not pair up", at=node, found=found, expected=expected)


def as_images(node: pb.NodeParameter, array: Array) -> Array:
    """An NCHW view."""
    if array.ndim not in (3, 4):
        found, expected = f'"{node.top[0]}" has {array.ndim} axes', "(N, H, W), or four axes with the channels"
        raise DemitasseError("only images can be transformed", at=node, field="top", found=found, expected=expected)
    if array.ndim == 3:
        return array[:, None]
    return array.transpose(0, 3, 1, 2) if node.numpy_data_param.channels_last else array
