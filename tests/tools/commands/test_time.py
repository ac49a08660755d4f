import json
from pathlib import Path

import pytest

from demitasse.tools.main import main

WITH_INPUTS = """
layer { name: "in" type: "Input" top: "x" top: "label" input_param { shape { dim: 6 dim: 4 } shape { dim: 6 } } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc" inner_product_param { num_output: 2 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""


@pytest.mark.parametrize("phase", ["train", "test"])
@pytest.mark.parametrize("net", ["net.prototxt", "inputs.prototxt"])
def test_json_has_each_layer_and_the_step(net, phase, capsys):
    Path("inputs.prototxt").write_text(WITH_INPUTS)
    assert main(f"time --net {net} --phase {phase} --batch-size 5 --iterations 1 --json".split()) == 0
    result = json.loads(capsys.readouterr().out)
    layer = next(layer for layer in result["layers"] if layer["name"] == "fc")
    assert (result["batch_size"], result["phase"]) == (5, phase)
    assert result["step_ms"] > 0
    assert layer["forward_flops"] > 0
    assert (layer["backward_flops"] > 0) == (phase == "train")


def test_the_table_names_layers_and_fallbacks(capsys):
    assert main(["time", "--net", "net.prototxt", "--iterations", "1", "--engine", "reference"]) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("Convolution", "backward ms", "GFLOPS", "NumPy", "whole step"))


def test_caffes_spellings_choose_the_layers_and_each_kernel_meets_its_limit(capsys):
    staged = 'layer { name: "t" type: "TanH" bottom: "fc" top: "t" include { stage: "b" min_level: 2 } }'
    Path("inputs.prototxt").write_text(WITH_INPUTS + staged)
    command = "time -model inputs.prototxt -iterations=1 -phase TEST -stage a,b -level 2 -gpu 0 -json"
    assert main(command.split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["layers"][-1]["name"] == "t"
    assert all(each["share"] > 0 and each["bound"] in ("arithmetic", "memory") for each in result["kernels"])
    assert "fc" in [each["layer"] for each in result["kernels"]]


def test_names_cannot_command_the_terminal(capsys):
    hostile = 'name: "net\x1b[2J"' + WITH_INPUTS.replace('name: "fc"', 'name: "fc\x1b[2J"')
    Path("inputs.prototxt").write_text(hostile)
    assert main(["time", "--net", "inputs.prototxt", "--iterations", "1", "--engine", "reference"]) == 0
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert all(name in shown for name in (r"net\x1b[2J", r"fc\x1b[2J"))
