"""`demitasse predict`."""

import argparse
import io
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..data import Preprocessor
from ..data.images import EXTENSIONS
from ..data.resizing import Resizer
from ..kernels.layout import Array
from ..layers.registry import layer_types
from ..layers.sources import Fed
from ..nets.deploy import shape_of, source_of
from ..nets.predictor import Predictor
from ..proto import DemitasseError, locate, notice, path_text, printable, search_path, write_atomically
from ..proto import caffe_pb2 as pb
from .printing import as_csv, table
from .trained import Trained, read_trained


def run(args: argparse.Namespace) -> int:
    trained, files = read_trained(args), _image_files(args.images)
    failed: list[str] = []
    samples = _samples(Preprocessor(_data_layer(trained.spec, args)), files, None if args.out else failed)
    if not (first := next(samples, None)):
        return 1
    predictor = Predictor(trained.spec, first[1].shape, min(args.batch_size, len(files)), args.blob, args.engine)
    trained.load_into(predictor.net)
    results = predictor.run(itertools.chain([first], samples))
    if args.out:
        _extract(list(results), predictor.output, args.out)
    else:
        _show(_ranked(results, trained, predictor.output, args.top), args)
    return 1 if failed else 0


def _image_files(paths: list[str]) -> list[str]:
    files = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        inside = (
            file for file in Path(path).rglob("*") if file.name.lower().endswith(EXTENSIONS) and not file.is_dir()
        )
        found = [str(file) for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts)]
        if not found:
            raise DemitasseError("there are no images in this folder", at=path)
        files += sorted(found)
    return files


def _samples(prepare: Preprocessor, files: list[str], failed: list[str] | None) -> Iterator[tuple[str, Array]]:
    """With a list for them, files that are at fault are reported and passed over. A bad setting ends it all."""
    for file in files:
        try:
            yield file, prepare(file)
        except DemitasseError as error:
            if failed is None or printable(file) not in str(error).partition("\n")[0]:
                raise
            print(f"error: {error}", file=sys.stderr)
            failed.append(file)


def _data_layer(spec: pb.NetParameter, args: argparse.Namespace) -> pb.NodeParameter:
    """The net's own, or one that would fill its input. The flags replace its settings."""
    source = source_of(spec)
    layer = _own_layer(source, args) if issubclass(layer_types()[source.type], Fed) else _stand_in(source, args)
    settings = layer.transform_param
    if args.rgb:
        settings.bgr2rgb = True
    if args.scale:
        settings.scale, settings.scale_value[:] = 1, args.scale
    if args.mean:
        settings.ClearField("mean_file")
        try:
            settings.mean_value[:] = [float(value) for value in args.mean.split(",")]
        except ValueError:
            settings.mean_value[:], settings.mean_file = [], path_text(args.mean)
    return layer


def _own_layer(source: pb.NodeParameter, args: argparse.Namespace) -> pb.NodeParameter:
    if args.resize:
        raise DemitasseError("--resize is for deploy nets: this layer resizes images as it did in training", at=source)
    database = source.data_param.source
    gone = database and not any(map(os.path.exists, search_path(database, source)))
    if gone and not Resizer(source, train=False).resizes:
        notice(locate(f'"{database}" is not here, so the size that its images had is a guess', at=source))
    return source


def _stand_in(source: pb.NodeParameter, args: argparse.Namespace) -> pb.NodeParameter:
    if source.type != "Input":
        fix = "give a deploy net, with an Input layer in its place"
        raise DemitasseError("cannot tell how this layer prepares images", at=source, fix=fix)
    if len(shape := shape_of(source)) != 4 or shape[1] not in (1, 3):
        expected = "(N, 1 or 3, H, W)"
        raise DemitasseError("the input does not take images", at=source, found=f"{shape}", expected=expected)
    if not (args.mean or args.scale or args.rgb):
        notice("the net does not say how to prepare images: using BGR from 0 to 255; see --mean, --scale and --rgb")
    size = args.resize or shape[2:]
    if size[0] < shape[2] or size[-1] < shape[3]:
        raise DemitasseError(f"--resize is smaller than the input of {shape[2]}x{shape[3]}", at=source)
    resize = {"shorter_side": size[0]} if len(size) == 1 else {"resize_h": size[0], "resize_w": size[1]}
    return pb.NodeParameter(
        transform_param={"crop_h": shape[2], "crop_w": shape[3], "force_gray": shape[1] == 1} | resize
    )


def _extract(results: list[tuple[str, Array]], blob: str, path: str) -> None:
    for file, result in results:
        if result.shape != results[0][1].shape:
            found = f'{results[0][1].shape} for "{results[0][0]}", {result.shape} for "{file}"'
            raise DemitasseError(f'"{blob}" has several shapes', found=found, fix="give images of one size at a time")
    array, content = np.array([result for _, result in results]), io.BytesIO()
    np.save(content, array, allow_pickle=False)
    write_atomically(path, content.getvalue())
    print("\n".join(printable(file) for file, _ in results))
    print(printable(f'Wrote "{blob}", of shape {array.shape}, to {path}'), file=sys.stderr)


Ranking = tuple[str, list[tuple[int, str, float]]]
"""An image, and the number, name and score of its best classes."""


def _ranked(results: Iterable[tuple[str, Array]], trained: Trained, blob: str, count: int) -> Iterator[Ranking]:
    names: list[str] = []
    for file, result in results:
        if result.squeeze().ndim > 1:
            found, fix = f"the shape {result.shape} for each image", "write it to a file with --out FILE.npy"
            raise DemitasseError(f'"{blob}" is not a list of scores', found=found, fix=fix)
        if not np.isfinite(scores := result.ravel()).all():
            raise DemitasseError(f'"{blob}" is not finite for this image', at=file, fix="check the weights")
        names = names if len(names) == len(scores) else trained.names(len(scores))
        best = np.argsort(scores, kind="stable")[::-1][:count]
        yield file, [(int(index), names[index], float(f"{scores[index]:.7g}")) for index in best]


def _show(rankings: Iterable[Ranking], args: argparse.Namespace) -> None:
    if args.json:
        fields = "index", "class", "score"
        tops = [(file, [dict(zip(fields, entry, strict=True)) for entry in best]) for file, best in rankings]
        print(json.dumps([{"image": file, "top": top} for file, top in tops]))
        return
    if args.csv:
        print("image,rank,index,class,score")
    for file, best in rankings:
        if args.csv:
            print(as_csv([file, rank, *entry] for rank, entry in enumerate(best, 1)), end="")
        else:
            print(printable(file))
            print(table([["", f"{score:.4f}", name] for _, name, score in best], "<><"), flush=True)
