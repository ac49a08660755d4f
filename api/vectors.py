"""The classes that only pycaffe's module `_caffe` has. Its vectors are lists here."""

from ..layers.python import BlobList
from ..proto import caffe_pb2 as pb

BlobVec = BlobList
BoolVec = DtypeVec = IntVec = LayerVec = NetVec = RawBlobVec = StringVec = list
LayerParameter, SolverParameter = pb.NodeParameter, pb.SolverParameter
