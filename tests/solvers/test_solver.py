import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from training_files import NET, solver_for, weights_of, write_project, write_solver

import demitasse as caffe
from demitasse.proto import DemitasseError, read_solver


def test_training_lowers_the_loss_and_prints_nothing(capsys, caplog):
    solver = solver_for("max_iter: 40 test_interval: 40", base_lr=0.01)
    solver.solve()
    first, last = solver.listener.reports
    assert (solver.iter, first.iter, last.iter) == (40, 0, 40)
    assert last.loss < first.loss / 2
    assert capsys.readouterr() == ("", "")
    assert not caplog.text


def test_the_seed_decides_the_run():
    solvers = [solver_for(random_seed=seed) for seed in (1, 1, 2, None, None)]
    for solver in solvers:
        solver.step(2)
    a, b, c, d, e = (weights_of(solver.net) for solver in solvers)
    assert a == b != c
    assert d != e


def test_reports_fall_due():
    solver = solver_for("max_iter: 7 display: 3 average_loss: 2 test_interval: 4 test_initialization: false")
    solver.solve()
    seen, losses = solver.listener.summary(), solver.listener.losses
    assert [entry[:2] for entry in seen] == [(3, "train"), (4, "test"), (6, "train"), (7, "train"), (7, "test")]
    assert seen[0][2] == pytest.approx(np.mean(losses[1:3]))
    assert solver.listener.reports[0].outputs["loss"] == pytest.approx(losses[2])


def test_without_test_iter_a_test_covers_the_set():
    solver = solver_for("test_interval: 1")
    net = caffe.Net("net.prototxt", caffe.TEST, share=solver.net)
    solver.step(1)
    expected = np.mean([float(net.forward()["loss"]) for _ in range(4)])
    solver.step(1)
    assert solver.listener.reports[-1].outputs["loss"] == pytest.approx(expected)


@pytest.mark.parametrize(("batches", "words"), [(3, "9 samples (3 x 3) of 12"), (5, "15 samples (5 x 3) of 12")])
def test_uneven_coverage_gets_a_notice(caplog, batches, words):
    solver_for(f"test_iter: {batches} test_interval: 1")
    assert words in caplog.text


@pytest.mark.parametrize(
    ("text", "net", "count"),
    [
        ("", '"net.prototxt"', 0),
        ("test_interval: 1", '"net.prototxt"', 1),
        ('test_state { stage: "a" } test_state { stage: "b" }', '"net.prototxt"', 2),
        ('test_net: "net.prototxt" test_iter: 4 test_iter: 8', '"net.prototxt"', 2),
        ('test_net: "net.prototxt" test_interval: 1', '"net.prototxt"', 1),
        ('train_net: "net.prototxt" test_net: "net.prototxt"', None, 1),
        (f"net_param {{ {NET} }} test_iter: 4", None, 1),
        (f"train_net_param {{ {NET} }} test_net_param {{ {NET} }}", None, 1),
    ],
)
def test_ways_to_name_nets(text, net, count):
    solver = solver_for(text, net=net)
    assert solver.net.outputs == ["loss"]
    assert [net.outputs for net in solver.test_nets] == [["accuracy", "loss"]] * count


def test_states_merge():
    rule = 'include { min_level: 2 stage: "own" stage: "given" }'
    extra = f'state {{ stage: "own" }} layer {{ name: "p" type: "Softmax" bottom: "fc" top: "p" {rule} }}'
    Path("net.prototxt").write_text(NET + extra)
    solver = solver_for('train_state { level: 2 stage: "given" } test_state { stage: "given" }')
    assert "p" in solver.net.blobs
    assert "p" not in solver.test_nets[0].blobs


def test_paths_are_also_tried_from_the_solvers_folder():
    write_project("elsewhere")
    Path("elsewhere/net.prototxt").rename("elsewhere/other.prototxt")
    assert caffe.get_solver(write_solver(path="elsewhere/solver.prototxt", net='"other.prototxt"')).net.name == "tiny"


def test_a_message_serves_and_is_not_changed():
    param = read_solver(write_solver())
    solver = caffe.get_solver(param, keep=["fc"])
    solver.param.base_lr = 0
    solver.step(1)
    assert param.base_lr > 0
    assert solver.net.blobs["fc"].data.any()
    with pytest.raises(DemitasseError, match="dropped"):
        _ = solver.net.blobs["conv"].data


def test_weights_start_the_run():
    source = solver_for(random_seed=3)
    source.net.save("start.caffemodel")
    assert weights_of(solver_for('weights: "start.caffemodel"').net) == weights_of(source.net)


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        ('type: "Adam"', {}, "solver.prototxt:1: the Adam solver is not supported"),
        ('type: "sgd"', {}, 'did you mean "SGD"'),
        ("snapshot_format: HDF5", {}, ":1: HDF5 snapshots are not supported"),
        ("gamma: 0.1", {"lr_policy": '"step"'}, 'lr_policy "step" needs stepsize'),
        ("gamma: 0.1 stepsize: 0", {"lr_policy": '"step"'}, "stepsize of 1 or more"),
        ("gamma: -1", {"lr_policy": '"exp"'}, "gamma of 0 or more"),
        ("", {"lr_policy": '"ploy"'}, 'did you mean "poly"'),
        ("", {"lr_policy": None}, "lr_policy is missing"),
        ("", {"base_lr": None}, "base_lr is missing"),
        ("", {"base_lr": "nan"}, "a finite number"),
        ("", {"momentum": 1}, "less than 1"),
        ("iter_size: 0", {}, ":1: iter_size is 0"),
        ("test_iter: 0", {}, ":1: test_iter is 0"),
        ('regularization_type: "L3"', {}, '"L2" or "L1"'),
        ('compress: "fp16"', {}, '"none" or "bf16"'),
        ("warmup_iter: -1", {}, ":1: warmup_iter is -1"),
        ("local_gw_ratio: 0", {}, ":1: local_gw_ratio is 0"),
        ("", {"net": None}, "names no net"),
        ('train_net: "net.prototxt"', {}, "more than one training net"),
        ('train_net: "net.prototxt" test_iter: 1', {"net": None}, "wrong number of test_iter"),
        ("test_iter: 4 test_state {} test_state {}", {}, "wrong number of test_state"),
        ('weights: "none.caffemodel"', {}, 'cannot find "none.caffemodel"'),
        ('snapshot_prefix: "net.prototxt/x"', {}, "net.prototxt: cannot write to this folder"),
    ],
)
def test_bad_settings_are_refused(text, changes, message):
    with pytest.raises(DemitasseError) as error:
        solver_for(text, **changes)
    assert message in str(error.value)


@pytest.mark.parametrize("mode", ["GPU", None])
def test_gpu_mode_gets_one_notice(caplog, mode):
    for _ in range(2):
        solver_for(solver_mode=mode)
    assert caplog.text.count("running on the CPU") == 1


def test_the_class_decides_over_the_type(caplog):
    caffe.SGDSolver(write_solver('type: "Adam"')).step(1)
    assert 'SGDSolver runs SGD, although type is "Adam"' in caplog.text


def test_divergence_stops_the_run_and_reaches_no_snapshot():
    solver = solver_for("max_iter: 9")
    solver.step(2)
    solver.net.params["conv"][0].data[...] = np.nan
    with pytest.raises(DemitasseError, match=r'layer "conv" .* diverged at iteration 2'):
        solver.solve()
    with pytest.raises(DemitasseError, match="weights are not finite"):
        solver.snapshot()
    assert not list(Path().glob("*_iter_*"))


@pytest.mark.parametrize("case", ["iter_size_batchnorm", "multipliers", "sgd_step", "test_state", "train_net_test_net"])
def test_results_match_caffes(shared, case):
    cases = shared / "conformance"
    command = [sys.executable, cases / "replay_runs.py", "demitasse", cases / "solvers", case]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
