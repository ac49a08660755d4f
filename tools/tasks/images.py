"""What the tasks on images share: running a net on image files, and testing it on other data."""

import argparse
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ...common.errors import DemitasseError
from ...common.files import path_text
from ...data import Preprocessor
from ...data.images.decoding import EXTENSIONS
from ...data.preparation import conversion_note, gives_rgb, preparation_of
from ...data.sources.records import holds_database
from ...kernels.ir.layout import Array
from ...nets.deploy.predictor import Predictor
from ...proto import caffe_pb2 as pb
from ..image_preparation import prepared_images, preprocessor_for
from ..named_nets import TrainedModel
from ..output_names import output_format
from ..predictions import FORMATS, extract


class ImagePredictions:
    """A net's results for the images of a command line. Without --out, one that cannot be read is passed over."""

    def __init__(self, trained: TrainedModel, args: argparse.Namespace) -> None:
        self._trained, self._args, self.files = trained, args, image_files(args.images)
        self._failed: list[str] = []
        self.prepare = preprocessor_for(trained, args)
        self._samples = prepared_images(self.prepare, self.files, None if args.out else self._failed)

    def start(self) -> tuple[Predictor, Iterator[tuple[str, Array]]] | None:
        """The net, and each file with its result. None if no image can be read."""
        if not (first := next(self._samples, None)):
            return None
        args, size = self._args, min(self._args.batch_size, len(self.files))
        predictor = Predictor(self._trained.spec, first[1].shape, size, args.blob, args.engine)
        self._trained.load_into(predictor.net)
        return predictor, predictor.run(itertools.chain([first], self._samples))

    def extract(self) -> None:
        """Write the blob's own values to --out."""
        if output_format(self._args.out, FORMATS) == ".png":
            _check_picture(self.files, self._args.out)
        if started := self.start():
            net, results = started
            extract(list(results), net.output, net.meaning, self._args.out, rgb=gives_rgb(self.prepare.image))

    @property
    def status(self) -> int:
        return 1 if self._failed else 0


def read_other_images(trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
    """Make a data layer read a database, or image files, and prepare them as it did its own."""
    if layer.type not in ("Data", "ImageData", "IdxData", "HDF5Data", "NumpyData"):
        raise DemitasseError("--data cannot replace this kind of layer", at=layer, fix="change its source in the net")
    is_database = holds_database(data)
    if layer.type == "ImageData" and not is_database:
        layer.image_data_param.source = path_text(data)
        layer.image_data_param.ClearField("root_folder")
        return
    if layer.type == "Data" and is_database:
        layer.data_param.source = path_text(data)
        return
    prepare = Preprocessor(layer, trained.image or preparation_of(layer))
    image, transform = prepare.image, prepare.settings()
    if image.gray or (transform.mean_file and (image.rgb or (image.black, image.white) != (0, 255))):
        fix = "convert the images as the training data was converted, and give that"
        raise DemitasseError("this layer's preparation cannot be repeated on other kinds of data", at=layer, fix=fix)
    old = [each for field, each in layer.ListFields() if field.name.endswith("data_param")]
    size = max(each.batch_size for each in old)
    for field in [field.name for field, _ in layer.ListFields() if field.name.endswith("_param")]:
        layer.ClearField(field)
    for field in ("force_color", "force_gray"):
        transform.ClearField(field)
    if is_database:
        layer.type, layer.data_param.source, layer.data_param.batch_size = "Data", path_text(data), size
        setattr(transform, "force_color" if image.channels == 3 else "force_gray", True)
        if (note := conversion_note(layer)) and note.bgr2rgb:
            transform.bgr2rgb = not transform.bgr2rgb
    else:
        layer.type, settings = "ImageData", layer.image_data_param
        settings.source, settings.batch_size, settings.is_color = path_text(data), size, image.channels == 3
    layer.transform_param.CopyFrom(transform)


def _check_picture(files: list[str], out: str) -> None:
    if len(files) > 1:
        fix = "give one image at a time, or write a .npy or .npz file"
        raise DemitasseError(f"a .png file holds the result for one image, not for {len(files)}", at=out, fix=fix)
    if os.path.exists(out) and os.path.exists(files[0]) and os.path.samefile(out, files[0]):
        raise DemitasseError("--out would replace the image", at=out)


def image_files(paths: list[str]) -> list[str]:
    files = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        inside = (x for x in Path(path).rglob("*") if x.name.lower().endswith(EXTENSIONS) and not x.is_dir())
        found = [str(file) for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts)]
        if not found:
            raise DemitasseError("there are no images in this folder", at=path)
        files += sorted(found)
    return files
