"""What a file named `caffe` on Python's path does as it is imported: it hands its name over to demitasse."""

import os
import sys

from .. import install_as_caffe
from . import glog


def take_over(*, glog_format: bool = False) -> None:
    del sys.modules["caffe"]
    install_as_caffe()
    if glog_format and not glog.is_started():
        glog.start("caffe")
    record_if_asked()


def record_if_asked() -> None:
    """Give each solver of this process a run folder, if the environment names a place for them."""
    if os.environ.get("DEMITASSE_RUNS"):
        from .runs.scripted import record_solvers

        record_solvers()
