"""The benchmark nets, mostly at batch 2."""

from pathlib import Path

import numpy as np
import pytest

import demitasse
from demitasse.nets.inspect.inputs import set_batch_size
from demitasse.proto import read_net
from demitasse.tools.benchmark.workload import timing_solver

FOLDER = Path(demitasse.__file__).parent / "nets" / "bench"


def solver_for(name, engine):
    spec = read_net(FOLDER / f"{name}.prototxt")
    set_batch_size(spec, 2)
    return timing_solver(spec, engine)


# A value within rounding of a ReLU's corner may fall on either side, and batch norm over two images magnifies that:
# moving the input by one unit in the last place changes the reference engine's own update of ResNet-50 by 0.016.
TOLERANCES = {"lenet": 1e-3, "cifar": 5e-3, "alexnet": 5e-3, "googlenet": 5e-3, "resnet50": 0.08, "mobilenet": 0.04}


@pytest.mark.parametrize("name", TOLERANCES)
def test_one_update_matches_the_reference_engine(name):
    ours, oracle = solvers = [solver_for(name, engine) for engine in ("kernels", "reference")]
    for solver in solvers:
        solver.step(1)
    assert not ours.net.engine.lowering.fallbacks
    np.testing.assert_allclose(ours.net.blobs["loss"].data, oracle.net.blobs["loss"].data, rtol=1e-4)
    got, wanted = (solver._update.history[0] * np.float32(1e6) for solver in solvers)
    assert np.linalg.norm(got - wanted) < TOLERANCES[name] * np.linalg.norm(wanted)
    for blob in ours.net.parameters.blobs:
        error = np.linalg.norm(blob.stored_in(got) - blob.stored_in(wanted))
        assert error <= 0.2 * np.linalg.norm(blob.stored_in(wanted)) + 1e-5, blob.name


def test_bfloat16_about_halves_the_arena_of_resnet50():
    """Beside the activations, it holds the narrow copy of the weights. Nothing runs, so no memory is touched."""
    narrow, wide = (
        demitasse.Net(FOLDER / "resnet50.prototxt", demitasse.TRAIN, keep=[], engine="kernels", precision=each)
        for each in ("bf16", "fp32")
    )
    assert narrow.engine.program.arena.nbytes <= 0.55 * wide.engine.program.arena.nbytes


@pytest.mark.parametrize("threads", ["2", "5"])
def test_two_runs_with_one_seed_give_the_same_bits(threads, monkeypatch):
    monkeypatch.setenv("DEMITASSE_THREADS", threads)
    runs = [timing_solver(read_net(FOLDER.parent / "zoo" / "resnet8.prototxt"), "kernels") for _ in range(2)]
    for solver in runs:
        solver.step(10)
    assert runs[0]._update.history[0].any()
    np.testing.assert_array_equal(*(solver._update.history for solver in runs))
    np.testing.assert_array_equal(*(solver.net.parameters.values for solver in runs))
