"""Python layers and HDF5Output, in iterations that are undone and in runs that resume."""

import resource
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from training_files import NET, solver_for, weights_of

from demitasse import DemitasseError
from demitasse.tools.main import main

OUTPUT = 'layer { name: "out" type: "HDF5Output" bottom: "fc" bottom: "label" hdf5_output_param { file_name: "o.h5" } }'
DRAWS = """
import random, caffe, numpy as np

class Forgetful(caffe.Layer):
    def setup(self, bottom, top):
        self.numpy, self.python, self.seen = np.random.default_rng(1), random.Random(2), np.zeros(2, np.int64)
        top[0].reshape(2, 3)

    def forward(self, bottom, top):
        self.seen += [1, 2**40 + 1]
        top[0].data[...] = self.numpy.random((2, 3)) + self.python.random() + self.seen[1] % 7

class OneWay(Forgetful):
    def get_snapshot_state(self):
        return {"generators": (self.numpy.bit_generator.state, self.python.getstate()), "seen": self.seen}

class Draws(OneWay):
    def set_snapshot_state(self, state):
        self.numpy.bit_generator.state, python = state["generators"]
        self.python.setstate(python)
        self.seen = state["seen"]

class Opaque(Draws):
    def get_snapshot_state(self):
        return self.python
"""


@pytest.fixture
def python_net(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("draws.py").write_text(DRAWS)
    yield lambda layer: Path("net.prototxt").write_text(f"""
        layer {{ name: "x" type: "Python" top: "x" python_param {{ module: "draws" layer: "{layer}" }} }}
        layer {{ name: "y" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 1
          inner_product_param {{ num_output: 1 }} }}""")
    sys.modules.pop("draws", None)


def fail_once(solver):
    failures = [ValueError]

    def fail():
        if failures:
            raise failures.pop()

    solver.add_callback(lambda: None, fail)
    with pytest.raises(ValueError):  # noqa: PT011
        solver.step()


def rows():
    with h5py.File("o.h5") as file:
        return np.hstack([file[name][:, :, 0, 0] for name in ("data", "label")]).tolist()


@pytest.mark.parametrize("form", ["BINARYPROTO", "HDF5"])
def test_a_python_layer_goes_on_exactly(python_net, form, caplog):
    python_net("Draws")
    whole, first, second = (solver_for(snapshot_format=form) for _ in range(3))
    whole.step(5)
    first.step(2)
    fail_once(first)
    second.restore(first.snapshot())
    second.step(3)
    assert weights_of(second.net) == weights_of(whole.net)
    assert not caplog.text


def test_a_python_data_layer_without_state_is_named_on_resuming(python_net, caplog):
    python_net("Forgetful")
    solver_for().restore(solver_for().snapshot())
    assert 'layer "x" (Python): its data does not go on from where it was' in caplog.text


@pytest.mark.parametrize(("layer", "message"), [("OneWay", "no set_snapshot_state"), ("Opaque", "cannot hold")])
def test_state_that_could_not_be_restored_is_refused_at_the_first_step(python_net, layer, message):
    python_net(layer)
    with pytest.raises(DemitasseError, match=message):
        solver_for().step()


def test_hdf5_output_has_the_rows_of_an_undisturbed_run():
    """The training net and the test net name the same file."""
    Path("net.prototxt").write_text(NET + OUTPUT)
    solver_for("test_interval: 2").step(5)
    expected = rows()
    assert len(expected) == 5 * 4 + 3 * 12
    first, second = solver_for("test_interval: 2"), solver_for("test_interval: 2")
    first.step(3)
    fail_once(first)
    assert rows() == expected[: 3 * 4 + 2 * 12]
    state = first.snapshot()
    first.step(4)
    second.restore(state)
    second.step(2)
    assert rows() == expected


@pytest.mark.parametrize("phase", ["train", "test"])
def test_timing_a_net_leaves_its_rows_alone(phase):
    Path("net.prototxt").write_text(NET + OUTPUT)
    solver_for().step(2)
    expected = rows()
    assert main(["time", "--net", "net.prototxt", "--phase", phase, "--iterations", "1"]) == 0
    assert rows() == expected


def test_rows_that_another_run_has_replaced_are_named(caplog):
    Path("net.prototxt").write_text(NET + OUTPUT)
    first, second, third = solver_for(), solver_for(), solver_for()
    first.step(2)
    state = first.snapshot()
    second.restore(state)
    second.step()
    assert not caplog.text
    solver_for(random_seed=8).step(3)
    third.restore(state)
    third.step()
    assert "o.h5: the first 8 rows are not this run's" in caplog.text


def test_rows_that_are_gone_are_named(caplog):
    Path("net.prototxt").write_text(NET + OUTPUT)
    first, second = solver_for(), solver_for()
    first.step(2)
    second.restore(first.snapshot())
    Path("o.h5").write_bytes(Path("o.h5").read_bytes()[:999])
    with pytest.raises(DemitasseError, match=r"o.h5: cannot add rows[\s\S]*move it away"):
        second.step()
    Path("o.h5").unlink()
    second.step()
    assert "o.h5: only 0 of the 8 rows" in caplog.text
    assert len(rows()) == 4


@pytest.mark.parametrize("room", [2_000, 60_000, 200_000])
def test_hdf5_output_on_a_full_disk(room):
    Path("net.prototxt").write_text(NET.replace("num_output: 3", "num_output: 999") + OUTPUT)
    solver_for().step(30)
    expected, solver = rows(), solver_for()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(DemitasseError, match=r"o\.h5: cannot write the file: File too large"):
            solver.step(30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert rows() == (expected[: 4 * solver.iter] or expected)
    solver.step(30 - solver.iter)
    assert rows() == expected


def test_the_samples_of_a_python_data_layer_are_counted(python_net, capsys):
    python_net("Forgetful")
    solver_for().net.save("w.caffemodel")
    assert main(["test", "--net", "net.prototxt", "--weights", "w.caffemodel", "--iterations", "3"]) == 0
    assert "Tested on 6 samples" in capsys.readouterr().out
