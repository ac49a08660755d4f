"""Opening the source and the feed of each type of data layer that reads files."""

import copy
from collections.abc import Callable

from ..common.errors import DemitasseError
from ..proto import caffe_pb2 as pb
from .annotated import AnnotatedBatches
from .batches import BatchMaker, PairBatches, SampleBatches
from .feed import Feed
from .mixing import MixedBatches
from .source import SampleSource
from .sources.arrays import open_idx, open_numpy
from .sources.box_files import BoxFiles
from .sources.clips import Clips
from .sources.image_list import ImageList
from .sources.mask_list import ImagePairs, MaskList
from .sources.records import AnnotatedRecords, Records
from .sources.texts import Texts
from .windows import Windows


def _open_hdf5(node: pb.NodeParameter) -> SampleSource:
    from .sources.hdf5 import Hdf5Files  # h5py is slow to import.

    return Hdf5Files(node)


# For each layer type: its block of settings, and its source.
_SOURCES: dict[str, tuple[str, Callable[[pb.NodeParameter], SampleSource | BatchMaker]]] = {
    "AnnotatedData": ("data_param", AnnotatedRecords),
    "BoxData": ("image_data_param", BoxFiles),
    "Data": ("data_param", Records),
    "HDF5Data": ("hdf5_data_param", _open_hdf5),
    "IdxData": ("idx_data_param", open_idx),
    "ImageData": ("image_data_param", ImageList),
    "MaskData": ("image_data_param", MaskList),
    "NumpyData": ("numpy_data_param", open_numpy),
    "PairData": ("image_data_param", ImagePairs),
    "TextData": ("text_data_param", Texts),
    "VideoData": ("video_data_param", Clips),
    "WindowData": ("window_data_param", Windows),
}
_MAKERS = {"AnnotatedData": AnnotatedBatches, "BoxData": AnnotatedBatches, "PairData": PairBatches}


def open_feed(node: pb.NodeParameter, *, train: bool, seed: int, rank: int = 0, ranks: int = 1) -> Feed:
    """Open the source of a data layer, and check it against the layer's settings."""
    node = copy.deepcopy(node)  # Read from other threads, so the caller's later edits must not reach it.
    block = _SOURCES[node.type][0]
    settings = getattr(node, block)
    if not settings.batch_size:
        raise DemitasseError(f"{block} needs a batch_size of 1 or more", at=node, field=f"{block}.batch_size")
    batches = open_source(node)
    if isinstance(batches, SampleSource):
        maker = _MAKERS.get(node.type, SampleBatches)
        samples = maker(node, batches, settings, train=train)
        batches = MixedBatches(samples) if train and node.transform_param.HasField("mix") else samples
    return Feed(batches, seed=seed, rank=rank, ranks=ranks)


def open_source(node: pb.NodeParameter) -> SampleSource | BatchMaker:
    """The samples as they are stored; or whole batches, for a type that has no such samples."""
    block, opener = _SOURCES[node.type]
    source = opener(node)
    if isinstance(source, SampleSource) and not source.size:
        name = getattr(node, block).source
        first = name if isinstance(name, str) else name[0]
        raise DemitasseError(f'"{first}" holds no samples', at=node, field=f"{block}.source")
    return source
