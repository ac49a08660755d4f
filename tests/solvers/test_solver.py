from pathlib import Path

import numpy as np
import pytest
from training_files import NET, solver_for, weights_of, write_project, write_solver

import demitasse as caffe
from demitasse.common.errors import DemitasseError
from demitasse.proto import read_net, read_solver
from demitasse.solvers.config import net_specs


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


@pytest.mark.parametrize("batch_size", [3, 5, 16])
def test_without_test_iter_a_test_sees_each_sample_once(batch_size, caplog):
    scores = 'layer { name: "scores" type: "Softmax" bottom: "fc" top: "scores" include { phase: TEST } }'
    Path("all.prototxt").write_text(NET.replace("batch_size: 3", "batch_size: 12"))
    Path("net.prototxt").write_text(NET.replace("batch_size: 3", f"batch_size: {batch_size}") + scores)
    solver = solver_for("test_interval: 1")
    net = caffe.Net("all.prototxt", caffe.TEST, share=solver.net)
    solver.step(1)
    expected = {name: float(value) for name, value in net.forward().items()}
    solver.step(1)
    outputs = solver.listener.reports[-1].outputs
    assert outputs.pop("scores").mean() == pytest.approx(1 / 3)
    assert outputs == pytest.approx(expected, rel=1e-5)
    assert not caplog.text


def test_a_net_that_insists_on_its_batch_size_is_tested_on_whole_batches(caplog):
    fixed = 'layer { name: "r" type: "Reshape" bottom: "fc" top: "r" reshape_param { shape { dim: 5 dim: 3 } }'
    Path("net.prototxt").write_text(NET.replace("batch_size: 3", "batch_size: 5") + fixed + "include { phase: TEST } }")
    solver = solver_for("test_interval: 1")
    solver.step(1)
    assert solver.listener.reports[0].outputs["r"].shape == (5, 3)
    assert "15 samples (3 x 5) of 12" in caplog.text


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
        ('type: "RMSProp"', {}, "RMSProp has no momentum"),
        ('type: "Adam" momentum2: 1', {}, "solver.prototxt:1: momentum2 is 1"),
        ('type: "Adam" delta: 0', {}, ":1: delta is 0"),
        ("max_epochs: nan", {}, ":1: max_epochs is nan"),
        ("", {"lr_policy": '"cosine"'}, 'lr_policy "cosine" needs max_iter'),
        ('type: "sgd"', {}, 'did you mean "SGD"'),
        ("gamma: 0.1", {"lr_policy": '"step"'}, 'lr_policy "step" needs stepsize'),
        ("gamma: 0.1 stepsize: 0", {"lr_policy": '"step"'}, "stepsize of 1 or more"),
        ("gamma: -1", {"lr_policy": '"exp"'}, "gamma of 0 or more"),
        ("", {"lr_policy": '"ploy"'}, 'did you mean "poly"'),
        ("", {"lr_policy": None}, "lr_policy is missing"),
        ("", {"base_lr": None}, "base_lr is missing"),
        ("", {"base_lr": "nan"}, "a finite number"),
        ("", {"momentum": 1}, "less than 1"),
        ("iter_size: 0", {}, ":1: iter_size is 0"),
        ("test_iter: -1", {}, ":1: test_iter is -1"),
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
    solvers = [caffe.SGDSolver(write_solver('type: "Adam"')), solver_for(), solver_for('type: "Adam"')]
    for solver in solvers:
        solver.step(1)
    told, sgd, adam = (weights_of(solver.net) for solver in solvers)
    assert told == sgd != adam
    assert 'SGDSolver runs SGD, although type is "Adam"' in caplog.text


def test_a_solver_may_be_text():
    solver = caffe.get_solver(Path(write_solver('type: "Nesterov"')).read_text())
    solver.step(1)
    assert (solver.type, solver.snapshot()) == ("Nesterov", Path("solver_iter_1.solverstate"))


def test_the_net_is_parsed_once_for_each_content(monkeypatch):
    reads = []
    monkeypatch.setattr(net_specs, "read_net", lambda *given: reads.append(given) or read_net(*given))
    for name in ("once", "anew"):
        Path("net.prototxt").write_text(NET.replace("tiny", name))
        assert solver_for("test_epochs: 1").net.name == name
    assert len(reads) == 2


def test_lengths_may_be_in_epochs():
    """An epoch is 22 samples in batches of 4, so 6 updates."""
    text = "max_epochs: 3 start_epochs: 1 warmup_epochs: 2 test_epochs: 1 snapshot_epochs: 2 display: 1"
    solver = solver_for(text)
    solver.solve()
    rates = {report.iter: report.rate for report in solver.listener.reports if report.phase == "train"}
    assert rates == pytest.approx({i + 1: 0.05 * min(i / 12, 1) for i in range(6, 18)})
    assert [at for at, phase, _ in solver.listener.summary() if phase == "test"] == [6, 12, 18]
    assert solver.listener.snapshots == ["solver_iter_12.solverstate", "solver_iter_18.solverstate"]


def test_test_offset_shifts_the_tests():
    solver = solver_for("test_interval: 2 test_offset: 3")
    solver.step(7)
    assert [report.iter for report in solver.listener.reports] == [1, 3, 5]


def test_debug_info_comes_with_each_display(capfd):
    solver, shown = solver_for("debug_info: true display: 2"), []
    for _ in range(3):
        solver.step(1)
        shown.append("[Forward] Layer conv" in capfd.readouterr().err)
    assert shown == [True, False, True]


def test_weights_that_cannot_learn_get_a_notice(caplog):
    Path("net.prototxt").write_text(NET.replace('weight_filler { type: "xavier" }', ""))
    solver_for().step(1)
    assert "all zero and cannot learn" in caplog.text
