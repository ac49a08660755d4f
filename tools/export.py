"""`demitasse export`."""

import argparse
import json
import os

from google.protobuf import text_format

from ..api.onnx import to_onnx
from ..api.onnx.preprocessing import describe
from ..data import Preprocessor
from ..kernels.layout import Shape
from ..nets.deploy import deploy, source_of
from ..nets.net import Net
from ..proto import DemitasseError, notice, printable, write_atomically
from ..proto import caffe_pb2 as pb
from .trained import read_trained


def run(args: argparse.Namespace) -> int:
    trained, shapes = read_trained(args), dict(args.shape)
    for given in (args.net, *trained.weights):
        if os.path.exists(args.out) and os.path.exists(given) and os.path.samefile(args.out, given):
            raise DemitasseError("--out would replace a file that is being exported", at=args.out)
    source = source_of(trained.spec)
    shape = shapes.pop(source.top[0], ())
    if shapes:
        raise DemitasseError(f'cannot set the shape of "{min(shapes)}"', expected=f'the input, "{source.top[0]}"')
    batch_size = args.batch_size or (shape[0] if shape else None if source.type == "Input" else 1)
    deployed = deploy(trained.spec, batch_size=batch_size, shape=shape[1:] or None, blobs=args.blob)
    net = Net(deployed.spec, pb.TEST, engine="reference")
    trained.load_into(net)

    metadata = {"class_names": json.dumps(trained.classes)} if trained.classes else {}
    sample = net.blobs[deployed.input].shape[1:]
    if deployed.source:
        transform = _test_transform(deployed.source, sample)
        metadata["transform_param"] = text_format.MessageToString(transform, as_one_line=True)
    model = to_onnx(net, deployed.outputs, free_batch=not args.batch_size, metadata=metadata)
    write_atomically(args.out, model.SerializeToString())

    for title, ports in ("input: ", model.graph.input), ("output:", model.graph.output):
        for port in ports:
            extents = (dim.dim_param or str(dim.dim_value or "?") for dim in port.type.tensor_type.shape.dim)
            print(f"{title} {printable(port.name)} ({', '.join(extents)})")
    if deployed.source and len(sample) == 3:
        print(f"images: {printable(describe(transform, sample))}")
    print(f"wrote:  {args.out}, {os.path.getsize(args.out) / 1e6:,.1f} MB")
    return 0


def _test_transform(source: pb.NodeParameter, sample: Shape) -> pb.TransformationParameter:
    """For images, what `predict` does to them, which includes what was done on their way into a database."""
    transform = source.transform_param
    if len(sample) == 3 and sample[0] in (1, 3):
        try:
            transform = Preprocessor(source).settings()
        except DemitasseError as error:
            notice(f"the preprocessing is stated without any resizing before the data layer: {error.cause}")
    for field in ("mirror", "test_views", "random_resized_crop", "color_jitter", "rotation"):
        transform.ClearField(field)
    return transform
