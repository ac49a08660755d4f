"""The zoo's nets that are written with NetSpec."""

from pathlib import Path

import numpy as np
import pytest
from onnx_checks import assert_runs_alike
from PIL import Image
from small_nets import SMALL_NETS, small_gpt

from demitasse import TEST, TRAIN, DemitasseError, Net, SGDSolver
from demitasse.api.onnx import to_onnx
from demitasse.nets.deploy.deploy_form import deploy
from demitasse.nets.inspect.check import check_net
from demitasse.nets.lookup import find_net
from demitasse.nets.zoo import models
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net, read_solver
from demitasse.tools.main import main


def test_the_files_are_up_to_date():
    for path, text in models.files().items():
        assert path.read_text() == text, "run: python -m demitasse.nets.zoo.models"


@pytest.mark.parametrize(
    ("name", "parameters", "features"),
    [
        ("resnet-18", 11_689_512, "res5_2"),
        ("resnet-50", 25_557_032, "res5_3"),
        ("mobilenet-v1", 4_231_976, "conv14/pointwise"),
    ],
)
def test_the_nets_have_their_published_sizes(name, parameters, features):
    report = check_net(read_net(find_net(name)))
    assert (report.parameters, report.blobs[features][2:], report.blobs["scores"]) == (parameters, (7, 7), (32, 1000))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("vit", 5_717_416), ("convnext", 5_217_016), ("unet", 1_949_829), ("encoder", 22_418_692), ("gpt", 10_917_984)],
)
def test_the_modern_nets_have_the_sizes_of_their_pytorch_forms(name, parameters):
    assert check_net(read_net(find_net(name))).parameters == parameters


@pytest.mark.parametrize("name", SMALL_NETS)
def test_the_modern_nets_export_with_a_free_batch(name, caplog):
    net = Net(deploy(SMALL_NETS[name](), batch_size=2).spec, TEST, engine="reference", seed=1)
    model, data = to_onnx(net), np.random.default_rng(0).integers(11, size=(3, *net.blobs["data"].shape[1:]))
    assert_runs_alike(model, net, {"data": data})
    assert not caplog.messages


@pytest.mark.usefixtures("in_tmp_path")
def test_a_gpt_learns_a_cycle_of_words_with_its_own_solver():
    Path("net.prototxt").write_text(small_gpt(batch_size=8, dropout=0))
    line = "train --net net.prototxt --out run --max-iter 100 --lr 0.02 --seed 1 --engine reference"
    assert main(line.split()) == 0
    assert read_solver("run/solver.prototxt").type == "AdamW"
    assert Net("net.prototxt", TEST, "run/final.caffemodel", engine="reference").forward()["accuracy"] == 1


def test_an_unknown_depth_is_refused():
    with pytest.raises(DemitasseError, match="one of 18, 34, 50"):
        models.resnet(20)


def test_a_net_reads_converted_photos(tmp_path):
    for index in range(4):
        (folder := tmp_path / "photos" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 30), (index, 100, 200)).save(folder / f"{index}.png")
    assert main(["convert", "images", str(tmp_path / "photos"), str(tmp_path / "db"), "--test-share", "0.5"]) == 0
    spec = models.mobilenet(classes=2, batch_size=1, data=str(tmp_path / "db"))
    del spec.layer[2:]
    for phase in (TRAIN, TEST):
        data = Net(spec, phase, engine="reference").forward()["data"]
        assert data.shape == (1, 3, 224, 224)
        np.testing.assert_allclose(data.mean(axis=(0, 2, 3)), [1.68, -0.28, -2.12], atol=0.04)


def test_stochastic_depth_learns(monkeypatch):
    monkeypatch.chdir(find_net("stochastic-depth").parent)
    net = models.stochastic_depth(skip=0.5, blocks=1, batch_size=32)
    settings = {"base_lr": 0.1, "momentum": 0.9, "lr_policy": "poly", "power": 1, "max_iter": 150, "random_seed": 1}
    solver = SGDSolver(pb.SolverParameter(net_param=net, test_iter=[1], test_interval=1000, **settings))
    skips = 0
    for _ in range(150):
        solver.step(1)
        skips += solver.net.layer_dict["res1_1/fork"].choice == 0
    assert 55 < skips < 95
    assert np.mean([float(solver.test_nets[0].forward()["accuracy"]) for _ in range(5)]) > 0.6  # chance gives 0.1
