"""A small SSD, from its images to its ONNX file."""

import json
import sys
from pathlib import Path

import mpi_jobs
import numpy as np
import onnx
import pytest
from detection_files import NET, write_detection_set
from onnx_checks import run_onnx
from training_files import weights_of

import demitasse as caffe
from demitasse.nets.inspect.inputs import fill_inputs, with_made_up_data
from demitasse.proto import read_net
from demitasse.tools.main import main

SOLVER = """net: "net.prototxt" type: "Adam" base_lr: 0.01 momentum: 0.9 lr_policy: "poly" power: 1 max_iter: 150
random_seed: 1 eval_type: "detection" ap_version: "11point" solver_mode: CPU"""


@pytest.fixture(autouse=True)
def _project(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    write_detection_set()
    Path("solver.prototxt").write_text(SOLVER)


def test_it_learns_and_every_command_serves_it(capsys):
    training = NET[: NET.index('layer { name: "prob"')]
    Path("train.prototxt").write_text(training)
    Path("solver.prototxt").write_text(SOLVER.replace("net:", 'train_net: "train.prototxt" test_net:'))

    def printed(line):
        capsys.readouterr()
        assert main(line.split()) == 0
        return capsys.readouterr().out

    printed("train --solver solver.prototxt --set keep_best=true --set monitor=map --set test_interval=75")
    last = json.loads(Path("runs/boxes-1/metrics.jsonl").read_text().splitlines()[-1])
    scores = json.loads(printed("test --net runs/boxes-1 --per-class"))
    assert scores["map"] == last["map"] == pytest.approx((scores["map/class1"] + scores["map/class2"]) / 2)
    assert scores["map"] > 0.8

    Path("set/my 1.png").rename("one.png")
    boxes = json.loads(printed("predict --net runs/boxes-1 one.png --json"))[0]["boxes"]
    assert {box["class"] for box in boxes[:2]} == {"red", "grün"}
    assert "found (1, 1, detections, 7)" in printed("export --net runs/boxes-1 --out boxes.onnx")
    images = caffe.Net("net.prototxt", caffe.TEST).feeds["data"].next()[0]
    rows = run_onnx(onnx.load("boxes.onnx"), {"data": images})["found"][0, 0]
    ours = sorted(
        ([box[key] for key in ("index", "score", "xmin", "ymin", "xmax", "ymax")] for box in boxes),
        key=lambda row: row[0],
    )
    np.testing.assert_allclose(rows[rows[:, 0] == 1, 1:], ours, atol=1e-4)


def test_resuming_is_exact():
    first, second = caffe.get_solver("solver.prototxt"), caffe.get_solver("solver.prototxt")
    first.step(3)
    first.snapshot()
    second.restore("solver_iter_3.solverstate")
    for solver in (first, second):
        solver.step(4)
    assert weights_of(first.net) == weights_of(second.net)


def test_ranks_find_the_precision_of_one_process(capsys):
    solver = caffe.get_solver("solver.prototxt")
    solver.step(20)
    solver.net.save("some.caffemodel")
    command = ["test", "--net", "net.prototxt", "--weights", "some.caffemodel", "--per-class"]
    capsys.readouterr()
    assert main(command) == 0
    alone = json.loads(capsys.readouterr().out)
    together = mpi_jobs.succeed([*mpi_jobs.mpich(), "-n", "2", sys.executable, "-m", "demitasse.tools", *command])
    assert json.loads(together.out) == alone
    assert 0 < alone["map"] < 1


def test_listed_sizes_count_whole_pixels():
    """In an image of one pixel, any two boxes overlap."""
    Path("net.prototxt").write_text(NET.replace('"sizes.txt"', '"sizes.txt" overlap_threshold: 0.01'))
    Path("sizes.txt").write_text("".join(f"my {i} {'1 1' if i == 7 else '9999 9999'}\n" for i in range(23)))
    net = caffe.Net("net.prototxt", caffe.TEST)
    net.feeds["data"].position = 5
    net.forward()
    net.blobs["found"].reshape(1, 1, 2, 7)
    net.blobs["found"].data[...] = [[image, 1, 1, 0.9, 0.9, 1, 1] for image in (1, 2)]
    assert net.forward(start="map")["map"][0, 0, 2:, 3].tolist() == [0, 1]
    Path("sizes.txt").write_text("a 5 5\nb 5\n")
    with pytest.raises(caffe.DemitasseError, match=r"sizes\.txt:2: this line gives no size"):
        caffe.Net("net.prototxt", caffe.TEST)


def test_a_class_beyond_the_net_names_its_record():
    Path("net.prototxt").write_text(NET.replace("num_classes: 3", "num_classes: 2").replace("output: 7", "output: 6"))
    with pytest.raises(caffe.DemitasseError, match=r"record '0+1_my 1\.png' of db has an object of class 2"):
        caffe.Net("net.prototxt", caffe.TRAIN).forward()


def test_the_number_of_objects_reaches_no_compiled_section():
    net = caffe.Net("net.prototxt", caffe.TEST)
    for section in net.partition.sections:
        assert section.part.steps[0].node.dynamic or not any("label" in value.name for value in section.part.inputs)


def test_objects_can_be_made_up():
    spec = read_net("net.prototxt")
    spec.state.phase = caffe.TRAIN
    fill_inputs(net := caffe.Net(with_made_up_data(spec), caffe.TRAIN))
    assert net.forward()["loss"] > 0
