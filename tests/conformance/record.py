"""Record what BVLC Caffe 1.0 computes for tests/caffe_cases.py: python tests/conformance/record.py CAFFE_PYTHON

CAFFE_PYTHON is a Python that can import Caffe, such as that of conda-forge's package `caffe`.
"""

import contextlib
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    cases, python = HERE.parent / "caffe_cases.py", os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        runpy.run_path(str(cases))["write_data"]()
        quiet = os.environ | {"GLOG_minloglevel": "2"}
        subprocess.run([python, cases, HERE / "caffe_results.npz"], env=quiet, check=True)
