"""The schema under the names that pycaffe gives it."""

from .demitasse_pb2 import *  # noqa: F403
from .demitasse_pb2 import NodeParameter

LayerParameter = NodeParameter
