"""`demitasse run`, and the names that it gives to scripts."""

import subprocess
import sys
from pathlib import Path

import pytest
from net_texts import layer, source

import demitasse

SCRIPT = """
import multiprocessing, sys
import caffe, caffe.io, caffe.proto.caffe_pb2
from caffe import layers as L, params as P
from caffe._caffe import Net
from caffe.coord_map import crop
from caffe.net_spec import Top, layers
from caffe.proto import caffe_pb2
from google.protobuf import text_format
import beside, demitasse

def phase():
    return caffe.TEST

if __name__ == "__main__":
    assert caffe is demitasse and Net is caffe.Net and isinstance(L.Input(), Top) and layers is L
    assert caffe.io.caffe_pb2 is caffe_pb2 is sys.modules["demitasse.proto.caffe_pb2"]
    ours = [module for name, module in sys.modules.items() if name.partition(".")[0] == "caffe"]
    assert all(module.__spec__.name.startswith("demitasse") for module in ours)
    old = text_format.Merge('input_dim: 1 layers { type: RELU layer { type: "relu" } }', caffe_pb2.NetParameter())
    assert old.layers[0].type == caffe_pb2.V1LayerParameter.RELU
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(phase), sys.argv[1:])
    sys.exit(3)
"""
LAYER = """
import caffe.io

class Double(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data
"""


def run(*words):
    command = [sys.executable, "-m", "demitasse.tools", "run", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_script_gets_us_under_caffes_names():
    Path("code").mkdir()
    Path("code/script.py").write_text(SCRIPT)
    Path("code/beside.py").touch()
    done = run("code/script.py", "--gpu", "-m", "a b")
    assert (done.stdout, done.stderr, done.returncode) == ("1 ['--gpu', '-m', 'a b']\n", "", 3)


@pytest.mark.parametrize("folder", ["code", "python/caffe"])
def test_model_libs_is_the_projects_own(folder):
    for each in ("code", folder):
        Path(each).mkdir(parents=True, exist_ok=True)
    Path(folder, "model_libs.py").write_text("from caffe import layers as L")
    Path("code/script.py").write_text("from caffe.model_libs import *\nprint(L.Input().fn.type_name)")
    assert run("code/script.py").stdout == "Input\n"


def test_bad_input_names_the_line_of_the_script():
    Path("mine.py").write_text("import caffe\ncaffe.set_mode_gpu()\ncaffe.set_device(1)\ncaffe.Net('none', caffe.TEST)")
    done = run("-m", "mine")
    notice, call, error = done.stderr.splitlines()[:3]
    assert "every layer runs on the CPU" in notice
    assert call.endswith("mine.py:4: caffe.Net('none', caffe.TEST)")
    assert error.startswith('error: there is no net file "none"')
    assert done.returncode == 1


def test_a_scripts_own_exception_gets_its_traceback():
    Path("mine.py").write_text("1 / 0")
    done = run("mine.py")
    assert done.stderr.startswith('Traceback (most recent call last):\n  File "mine.py", line 1')
    assert done.returncode == 1


def test_a_python_layer_may_import_caffe_without_run():
    Path("doubling.py").write_text(LAYER)
    settings = 'python_param { module: "doubling" layer: "Double" }'
    Path("net.prototxt").write_text(source("x", 1) + layer("Python", "y", "x", settings))
    code = "import demitasse; print(demitasse.Net('net.prototxt', demitasse.TEST).forward(x=[4])['y'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "[8.]\n"


@pytest.mark.parametrize("words", [["none.py"], ["-m", "none"]])
def test_a_missing_script(words):
    assert run(*words).stderr.startswith("error: there is no ")


def test_every_public_name_loads():
    assert all(hasattr(demitasse, name) for name in demitasse.__all__)
    assert {"Convolution", "Data"} <= set(demitasse.layer_type_list())


def test_ranks_cannot_be_set():
    demitasse.set_solver_count(demitasse.solver_count())
    with pytest.raises(demitasse.DemitasseError, match="mpirun"):
        demitasse.set_solver_rank(1)


def test_timer(monkeypatch):
    timer = demitasse.Timer()
    monkeypatch.setattr("demitasse.api.process.perf_counter", iter([1.0, 1.25]).__next__)
    timer.start()
    assert timer.ms == timer.ms == 250
