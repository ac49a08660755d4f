"""Write a trained net as ONNX, or its weights for PyTorch."""

from __future__ import annotations

import argparse
import json
import os
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError, printable
from ...common.files import write_atomically
from ..arguments import COUNT, Parser, add_preparation, add_shapes, add_trained
from ..output_names import output_format

if TYPE_CHECKING:
    from ..named_nets import TrainedModel

_FOR_ONNX = "blob", "batch_size", "shape", "labels", "resize", "rgb", "bgr", "range", "mean", "scale"


def define(parser: Parser) -> None:
    parser.description = (
        "Write a net and its weights as one ONNX file. A training net needs no changes. A net that came from PyTorch "
        "can instead give its weights back, for load_state_dict."
    )
    parser.examples(
        "demitasse export --net runs/pets-1 --out pets.onnx",
        "demitasse export --net runs/pets-1 --out pets.safetensors",
        "demitasse export --net deploy.prototxt --weights fcn.caffemodel --shape data=1,3,480,640 --out fcn.onnx",
    )
    add_trained(parser)
    add = parser.add_argument
    add("--out", required=True, metavar="FILE", help="the .onnx or .safetensors file to write")
    blob = "an output, in place of the net's answer; repeatable"
    add("--blob", action="append", default=[], metavar="NAME", help=blob)
    add("--batch-size", type=COUNT, metavar="N", help="fix the batch size (default: any)")
    add_shapes(parser)
    add_preparation(parser)


def run(args: argparse.Namespace) -> None:
    from ..named_nets import read_trained

    trained = read_trained(args)
    for given in (args.net, *trained.weights):
        if os.path.exists(args.out) and os.path.exists(given) and os.path.samefile(args.out, given):
            raise DemitasseError("--out would replace a file that is being exported", at=args.out)
    (_write_onnx if output_format(args.out, (".onnx", ".safetensors")) == ".onnx" else _write_state_dict)(trained, args)
    print(f"wrote:  {args.out}, {os.path.getsize(args.out) / 1e6:,.1f} MB")


def _write_state_dict(trained: TrainedModel, args: argparse.Namespace) -> None:
    from ...api.onnx.exporter.state_dict import to_safetensors

    for name in _FOR_ONNX:
        if getattr(args, name):
            raise DemitasseError(f"--{name.replace('_', '-')} is for ONNX files", fix="leave it out")
    if not trained.weights:
        raise DemitasseError("the net needs weights", fix="add --weights FILE, or give a run folder as --net")
    write_atomically(args.out, to_safetensors(trained.weights))


def _write_onnx(trained: TrainedModel, args: argparse.Namespace) -> None:
    from google.protobuf import text_format

    from ...api.onnx import to_onnx
    from ...api.onnx.importer.preprocessing import describe
    from ...data.preparation import testing_transform
    from ...nets.deploy.deploy_form import deploy, source_of
    from ...nets.deploy.record import record_of
    from ...nets.net import Net
    from ...proto import caffe_pb2 as pb
    from ..image_preparation import preprocessor_to_export, recorded_shape

    source, shapes = source_of(trained.spec), dict(args.shape)
    shape = shapes.pop(source.top[0], ())
    if shapes:
        raise DemitasseError(f'cannot set the shape of "{min(shapes)}"', expected=f'the input, "{source.top[0]}"')
    batch_size = args.batch_size or (shape[0] if shape else None if source.type == "Input" else 1)
    sample_shape = shape[1:] or recorded_shape(trained, source)
    deployed = deploy(trained.spec, batch_size=batch_size, shape=sample_shape, blobs=args.blob)
    net = Net(deployed.spec, pb.TEST, engine="reference")
    trained.load_into(net)

    metadata = {"class_names": json.dumps(trained.classes)} if trained.classes else {}
    sample = net.blobs[deployed.input].shape[1:]
    prepare = preprocessor_to_export(trained, args, source, sample)
    if prepare or deployed.source:
        transform = prepare.settings() if prepare else testing_transform(source)
        metadata["transform_param"] = text_format.MessageToString(transform, as_one_line=True)
    record = record_of(deployed, prepare.stated() if prepare else None, trained.classes, trained.task)
    if tokenizer := trained.record and trained.record.input[0].tokenizer:
        metadata["tokenizer"] = tokenizer
    metadata["model_record"] = text_format.MessageToString(
        record, as_one_line=True, as_utf8=True, use_short_repeated_primitives=True
    )
    model = to_onnx(net, deployed.outputs, free_batch=not args.batch_size, metadata=metadata)
    write_atomically(args.out, model.SerializeToString())

    for title, ports in ("input: ", model.graph.input), ("output:", model.graph.output):
        for port in ports:
            extents = (dim.dim_param or str(dim.dim_value or "?") for dim in port.type.tensor_type.shape.dim)
            print(f"{title} {printable(port.name)} ({', '.join(extents)})")
    if tokenizer:
        print('texts:  the tokens that the metadata "tokenizer" gives, which is a tokenizer.json')
    if prepare:
        image = prepare.image
        steps = describe(prepare.settings(for_bytes=False), sample, (image.black, image.white), gray=image.gray)
        print(f"images: {printable(steps)}")
