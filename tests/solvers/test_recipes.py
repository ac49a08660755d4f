"""The average of the weights, stochastic depth, rates by depth and training accuracy; and resuming with all of them."""

from pathlib import Path

import numpy as np
import pytest
from net_texts import ENGINES
from training_files import NET, RECIPE_NET, RECIPES, solver_for, weights_of, write_solver

from demitasse import TEST, DemitasseError, Net
from demitasse.nets.graph.phases import in_state
from demitasse.nets.run_folder import read_run
from demitasse.nets.zoo import models
from demitasse.proto import caffe_pb2 as pb
from demitasse.solvers.config.additions import with_additions
from demitasse.tools.main import main


def learned(solver):
    return np.concatenate([blob.data.ravel() for blob in solver.net.parameters.blobs if not blob.statistic])


@pytest.mark.parametrize("engine", ENGINES)
def test_the_average_follows_its_formula_and_leaves_training_alone(engine, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", engine)
    solver, plain = solver_for("average_decay: 0.4 average_batches: 3 test_interval: 2"), solver_for()
    for i in range(9):
        solver.step(1)
        plain.step(1)
        if not i:
            expected = learned(plain)
        expected += (learned(plain) - expected) * (1 - min(0.4, (1 + i) / (10 + i)))
    with solver.averaged():
        np.testing.assert_allclose(learned(solver), expected, atol=1e-6)
        for refused in (solver.step, solver.snapshot):
            with pytest.raises(DemitasseError, match="holds the average"):
                refused()
    assert weights_of(solver.net) == weights_of(plain.net)


def test_batch_norm_gets_the_statistics_of_the_averaged_weights():
    net = NET.replace('"BatchNorm" bottom: "conv" top: "conv"', '"BatchNorm" bottom: "conv" top: "normal"')
    Path("net.prototxt").write_text(
        net.replace('bottom: "conv" top: "conv"', 'bottom: "normal" top: "normal"').replace(
            '"conv" top: "fc"', '"normal" top: "fc"'
        )
    )
    solver = solver_for("average_decay: 0.99 average_batches: 5", base_lr=0.5)
    solver.step(20)
    with solver.averaged():
        means, variances, weight = (blob.data.copy() for blob in solver.net.params["norm"])
        maps = np.stack([solver.net.forward(["conv"])["conv"].copy() for _ in range(5)])
    # BatchNorm weights the five batches within 0.4% of each other.
    np.testing.assert_allclose(means / weight, maps.mean((0, 1, 3, 4)), rtol=0.01, atol=0.003)
    np.testing.assert_allclose(variances / weight, maps.var((1, 3, 4), ddof=1).mean(0), rtol=0.01)


def test_tests_and_results_use_the_average_and_snapshots_the_weights():
    write_solver(
        "average_decay: 0.9 max_iter: 6 test_interval: 6 test_initialization: false keep_best: true display: 3"
    )
    assert main(["train", "--solver", "solver.prototxt", "--out", "run"]) == 0
    (snapshot,) = Path("run").glob("*_iter_6.caffemodel")
    final, best, trained = (
        Net("net.prototxt", TEST, path) for path in ("run/final.caffemodel", "run/best.caffemodel", snapshot)
    )
    assert weights_of(final) == weights_of(best) != weights_of(trained)
    training, _, test = read_run("run").metrics()
    assert test["loss"] == pytest.approx(np.mean([float(final.forward()["loss"]) for _ in range(4)]), rel=1e-5)
    assert training["accuracy"] in (0, 0.25, 0.5, 0.75, 1)


@pytest.mark.parametrize("kind", ["BINARYPROTO", "HDF5"])
def test_all_recipes_resume_exactly(kind):
    Path("net.prototxt").write_text(RECIPE_NET)
    whole, resumed = (solver_for(RECIPES, snapshot_format=kind, test_interval=3, display=1) for _ in range(2))
    whole.step(4)
    resumed.restore(whole.snapshot())
    ends = []
    for solver in (whole, resumed):
        solver.listener.reports.clear()
        solver.step(6)
        with solver.averaged():
            average = weights_of(solver.net)
        ends.append((weights_of(solver.net), average, solver.listener.summary()))
    assert ends[0] == ends[1]


def test_a_snapshot_resumes_with_or_without_an_average():
    for before, after in [("", "average_decay: 0.9"), ("average_decay: 0.9", "")]:
        first, second = solver_for(before), solver_for(after)
        first.step(3)
        second.restore(first.snapshot())
        first.step(1)
        second.step(1)
        with second.averaged():
            np.testing.assert_array_equal(learned(second), learned(first))


def test_the_rate_falls_with_depth():
    Path("net.prototxt").write_text(RECIPE_NET)
    changes = []
    for solver in (solver_for(), solver_for("first_lr_mult: 0.25")):
        before = {name: blobs[0].data.copy() for name, blobs in solver.net.params.items()}
        solver.step(1)
        changes.append([np.abs(solver.net.params[x][0].data - before[x]).sum() for x in ("conv", "branch", "fc")])
    np.testing.assert_allclose(np.divide(*changes), [4, 2, 1], rtol=1e-3)


@pytest.mark.parametrize(
    ("net", "branches"),
    [
        (models.resnet(18), ["res2_1/last", "res2_2/last", "res3_2/last", "res4_2/last", "res5_2/last"]),
        (models.vit(depth=2), ["block1/out", "block1/mlp/down", "block2/out", "block2/mlp/down"]),
        (models.gpt(depth=1), ["block1/out", "block1/mlp/down"]),
    ],
    ids=["resnet", "vit", "gpt"],
)
def test_stochastic_depth_finds_the_residual_branches(net, branches):
    spec = with_additions(in_state(net, pb.TRAIN), pb.SolverParameter(stochastic_depth=0.2))
    drops = {layer.bottom[0]: layer.dropout_param.dropout_ratio for layer in spec.layer if layer.type == "Dropout"}
    assert drops == pytest.approx({name: 0.2 * i / len(branches) for i, name in enumerate(branches, 1)})


def test_stochastic_depth_drops_whole_samples():
    Path("net.prototxt").write_text(RECIPE_NET.replace("batch_size: 4", "batch_size: 400"))
    net = solver_for("stochastic_depth: 0.25").net
    net.forward()
    shortcut, branch, total = (net.blobs[name].data for name in ("conv", "branch", "sum"))
    kept = (total != shortcut).any((1, 2, 3), keepdims=True)
    np.testing.assert_allclose(total, shortcut + kept * branch / 0.75, atol=1e-5)
    assert kept.mean() == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stochastic_depth: 0.1", "no residual block"),
        ("average_decay: 1", "less than 1"),
        ("first_lr_mult: 0", "more than 0"),
    ],
)
def test_refusals(setting, message):
    with pytest.raises(DemitasseError, match=message):
        solver_for(setting)
