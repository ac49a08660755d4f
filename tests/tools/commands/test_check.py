"""`demitasse check`, `layers` and `draw`, none of which needs data or runs a net's Python code."""

import json
import shutil
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import pytest
from net_texts import CLASSIFIER, layer, linear, source

import demitasse
from demitasse.layers.registry import layer_types
from demitasse.proto import parse_net
from demitasse.tools.main import main

DATA = layer("Data", "data", settings='data_param { source: "absent" batch_size: 8 }', tops="x label")
PYTHON = layer("Python", "py", "x", 'python_param { module: "trap" layer: "Trap" } param { lr_mult: 1 }', tops="y z")
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


@pytest.fixture
def run(capsys):
    """Run a command on a net of these lines, and give what it printed."""

    def run(command, lines, *flags, status=0):
        Path("it.prototxt").write_text("\n".join(lines))
        Path("trap.py").write_text("raise SystemExit('imported')")
        assert main([command, *(["--net", "it.prototxt"] if lines else []), *flags]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in flags else out

    return run


def test_check_counts_parameters_without_statistics_and_lists_named_blobs(run):
    report = run("check", CLASSIFIER, "--json")
    assert report["parameters"] == 5 * 3 * 3 * 3 + 5 + 3 * 20 + 3
    assert report["operations"] == 2 * (2 * 5 * 2 * 2 * 27 + 2 * 3 * 20)
    assert report["memory"]["parameters"] == 4 * (report["parameters"] + 5 + 5 + 1)
    shapes = {"x": [2, 3, 4, 4], "label": [2], "conv": [2, 5, 2, 2], "fc": [2, 3], "loss": [], "accuracy": []}
    assert (report["phase"], report["blobs"]) == ("TRAIN", shapes)
    assert "fc        InnerProduct     fc        2 x 3" in run("check", CLASSIFIER)


def test_shared_parameters_count_once(run):
    shared = 'param { name: "w" } param { name: "b" lr_mult: 0 }'
    lines = source("x", 2, 4), linear("a", "x", settings=shared), linear("b", "x", settings=shared)
    assert [each["parameters"] for each in run("check", lines, "--json")["layers"]] == [0, 15, 0]


def test_shapes_stand_in_for_data_and_replace_those_of_inputs(run):
    lines = DATA, *CLASSIFIER[2:]
    assert "give --shape x=N,..." in run("check", lines, status=1)
    blobs = run("check", lines, "--shape", "x=1,3,5,5", "--json")["blobs"]
    assert (blobs["label"], blobs["conv"]) == ([1], [1, 5, 3, 3])
    assert run("check", [source("x", 2)], "--shape", "x=", "--json")["blobs"] == {"x": []}
    assert 'did you mean "label"' in run("check", lines, "--shape", "lable=1", status=1)
    assert "a blob that the net computes" in run("check", CLASSIFIER, "--shape", "fc=1", status=1)


def test_data_that_is_there_tells_its_shape(run):
    assert run("check", [], "--net", "lenet", "--json")["blobs"]["data"] == [64, 1, 28, 28]


@pytest.mark.parametrize("text", ["x", "x=1,a", "x=0", "=1"])
def test_a_bad_shape_is_a_usage_error(text, capsys):
    with pytest.raises(SystemExit):
        main(["check", "--net", "lenet", "--shape", text])
    assert "as in data=1,3,224,224" in capsys.readouterr().err


def test_phase_and_stage_choose_the_layers(run):
    lines = source("x", 2), layer("ReLU", "y", "x", 'include { phase: TRAIN stage: "s" }')
    assert list(run("check", lines, "--stage", "s", "--json")["blobs"]) == ["x"]
    assert list(run("check", lines, "--phase", "TRAIN", "--stage", "s", "--json")["blobs"]) == ["x", "y"]


def test_a_python_layer_is_never_imported(run, caplog):
    lines = source("x", 2), PYTHON
    assert "give --shape z=N,..." in run("check", lines, "--shape", "y=3", status=1)
    assert run("check", lines, "--shape", "y=3", "--shape", "z=", "--json")["blobs"] == {"x": [2], "y": [3], "z": []}
    assert 'label="py\\nPython"' in run("draw", lines)
    assert "drawing without shapes" in caplog.text
    assert "y: 3" in run("draw", lines, "--shape", "y=3", "--shape", "z=", "--fused")


def test_check_allocates_nothing(run):
    run("check", CLASSIFIER)
    tracemalloc.start()
    report = run("check", [source("x", 10**5, 10**6), linear("fc", "x", 10**5)], "--json")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (report["parameters"], peak < 10**7) == (10**11 + 10**5, True)


def test_explain_gives_each_rewrite_its_reason(run):
    powers = layer("Power", "a", "x", "power_param { scale: 2 }"), layer("Div", "y", "x a")
    lines = source("x", 2), *powers, layer("Exp", "other", "a")
    assert run("check", lines, "--explain").splitlines()[-2:] == [
        'applied  expansion of Div at "y": became Power, Mul',
        'refused  MergePowers at "a", "y/Power": "a" is also read by "other"',
    ]
    assert [each["applied"] for each in run("check", lines[:-1], "--explain", "--json")["rewrites"]] == [True, True]


def test_layers_prints_the_registry(run):
    assert {line.split()[0] for line in run("layers", []).splitlines()} == set(layer_types())
    assert set(run("layers", [], "--json")) == set(layer_types())
    entry = run("layers", [], "ExpMean", "--json")
    assert [(each["required"], each["default"]) for each in entry["attributes"]] == [(True, None)] * 3 + [(False, 0.99)]
    assert "(int32, int32) -> bool" in run("layers", [], "LessEqual")
    assert 'did you mean "ReLU6"' in run("layers", [], "relu6", status=1)


def test_the_layer_reference_is_current(run):
    """If not: demitasse layers --markdown > docs/layers.md"""
    assert run("layers", [], "--markdown") == (Path(demitasse.__file__).parent / "docs" / "layers.md").read_text()
    assert all(kind.__doc__ for kind in layer_types().values())


def test_draw_shows_shapes_and_what_fuses(run):
    plain, fused = run("draw", CLASSIFIER), run("draw", CLASSIFIER, "--fused", "--phase", "test")
    assert 'label="conv\\nConvolution, kernel 3\\n2 x 5 x 2 x 2"' in plain
    assert (plain.count("fillcolor"), plain.count("->")) == (8, 8)
    assert "conv (Convolution, kernel 3)\\nnorm (BatchNorm)\\nrelu (ReLU)\\nconv: 2 x 5 x 2 x 2" in fused


@needs_graphviz
def test_names_stay_text_in_pictures(run):
    names = ['a"]; evil [image="/x', "<b>&amp;</b>", "back\\N\\", "é {|}"]
    lines = [
        source("x", 2),
        *(layer("ReLU", json.dumps(name, ensure_ascii=False)[1:-1], "x", tops="x") for name in names),
    ]
    run("draw", lines, "--out", "net.svg")
    texts = [each.text for each in ElementTree.parse("net.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert set(names) <= set(texts)
    assert demitasse.draw.draw_net(parse_net("\n".join(lines)), "LR").startswith(b"\x89PNG")


def test_only_dot_files_need_no_graphviz(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    run("draw", CLASSIFIER, "--out", "net.dot")
    assert Path("net.dot").read_text().startswith("digraph")
    assert "install Graphviz" in run("draw", CLASSIFIER, "--out", "net.png", status=1)
    assert "cannot tell the format" in run("draw", CLASSIFIER, "--out", "net", status=1)


def test_pycaffes_draw():
    for_test = layer("Input", "other", settings="include { phase: TEST }", tops="x")
    net, draw = (
        parse_net("\n".join([DATA, for_test, linear("fc", "x", settings="param { lr_mult: 2 }")])),
        demitasse.draw,
    )
    assert len(draw.get_pydot_graph(net, "LR").get_edges()) == 2
    draw.draw_net_to_file(net, "net.raw", phase=demitasse.TRAIN, display_lrm=True)
    assert "other" not in Path("net.raw").read_text()
    assert "lr mult: 2, 1" in Path("net.raw").read_text()
    assert [draw.get_edge_label(each) for each in net.layer] == ["Batch 8", '""', "3"]
    assert draw.get_layer_label(net.layer[2], "TB") == '"fc InnerProduct"'
