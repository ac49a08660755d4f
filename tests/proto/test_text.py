from pathlib import Path

import pytest

from demitasse.common.errors import DemitasseError, did_you_mean, locate, notice
from demitasse.common.files import resolve_path
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net, read_solver, set_field, to_text, write_binary

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NET = """name: "tiny"  # café
layer {
  name: "conv" type: "Convolution"
  bottom: "a"
  bottom: "b"
  convolution_param {
    num_output: 4
    kernel_size: [3, 5]
  }
}
"""


def saved(text, name="net.prototxt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def refusal(function, *arguments):
    with pytest.raises(DemitasseError) as caught:
        function(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        NET.encode(),
        NET.encode("utf-8-sig"),
        NET.encode("utf-16"),
        NET.encode("latin-1"),
        NET.replace("\n", "\r\n").encode(),
        NET.replace("\n", "\r").encode(),
        NET.replace("  ", "\t").encode(),
        NET.replace("  ", "\N{NO-BREAK SPACE}").encode(),
        NET.replace('"', "'").replace(" {", ": <").replace("}", ">;").encode(),
    ],
    ids=["plain", "bom", "utf-16", "latin-1", "crlf", "cr", "tabs", "no-break", "other marks"],
)
def test_editor_habits_change_neither_values_nor_lines(content):
    (node,) = read_net(saved(content)).layer
    assert (node.name, node.bottom, node.convolution_param.kernel_size) == ("conv", ["a", "b"], [3, 5])
    assert node.origin.field_lines["convolution_param.kernel_size"] == 8


@pytest.mark.parametrize(
    ("field", "line"),
    [
        (None, 2),
        ("top", 2),
        ("bottom[0]", 4),
        ("bottom[1]", 5),
        ("convolution_param.num_output", 7),
        ("convolution_param.stride", 6),
    ],
)
def test_errors_point_at_the_nearest_line(field, line):
    (node,) = read_net(saved(NET)).layer
    assert str(DemitasseError("no good", at=node, field=field, found="1", expected="2", fix="add 1")) == (
        f'net.prototxt:{line}: layer "conv" (Convolution): no good\n  found:    1\n  expected: 2\n  fix:      add 1'
    )


def test_errors_say_as_much_as_is_known():
    assert str(DemitasseError("bad")) == "bad"
    assert str(DemitasseError("bad", at=Path("list.txt"), line=3)) == "list.txt:3: bad"
    assert str(DemitasseError("bad", at=pb.NodeParameter(name="a", type="ReLU"))) == 'layer "a" (ReLU): bad'


def test_did_you_mean():
    assert did_you_mean("RELU", ["ReLU", "PReLU"]) == "ReLU"
    assert did_you_mean("Convolusion", ["Concat", "Convolution"]) == "Convolution"
    assert did_you_mean("Pooling", ["ReLU"]) is None


def test_a_notice_is_given_once(caplog):
    for text in ("100% a", "b", "100% a"):
        notice(text)
    assert caplog.messages == ["100% a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nname: “a”", ":2: curly quote “ at column 7"),
        (r'name: "C:\Users"', ":1: the backslash at column 10"),
        (r'name: "C:\new\table"', "write paths with /"),
        (r'name: "C:\\data\"', "unclosed string at column 7"),
        (r'name: "data\2017"', ":1: bad value"),
        ('name: "café"'.encode("latin-1"), "not UTF-8 at column 11"),
        ("// note", "start comments with #"),
        ('name = "a"', "write name: value"),
        ("name: a", 'write name: "a"'),
        ('name "a"', 'expected ":" or "{" after "name"'),
        ("name:\nlayer {}", ':1: expected a value for "name"'),
        ("input_dim: [1, 2", "found the end of the text"),
        ('layer { phase: "TEST" }', "write phase: TEST"),
        ("layer { phase: test }", 'did you mean "TEST"?'),
        ("layer { param: 1 }", "takes a block"),
        ("layer { name {} }", "takes a value"),
        ('name: "a"\n\nname: "b"', ':3: "name" takes one value, and has one on line 1'),
        ("layer {}\n}", ":2: expected a field name"),
        ("layer {}\nlayer { param {}\nlayer {}", ':2: this "layer" block is never closed'),
        ("layer {\nconvolution_param { num_output: -1 } }", ":2: bad value"),
        ("layer { dropout_param { dropout_ratio: 0,5 } }", "decimal"),
        ("layer { clip_param { min: 0 } }", 'needs "max"'),
        ("layer { origin { line: 1 } }", 'unknown name "origin"'),
        pytest.param("a {" * 5000, "nested more than 32 deep", id="deep"),
        ("# nothing\n", "this net file is empty"),
        ("base_lr: 0.1", "found:    a solver"),
        ("<!DOCTYPE html>\n<html>", "a web page"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("force_backward: yes", 'bad value at column 17: "force_backward" takes true or false, not "yes"'),
        ("input_dim: 3000000000", "up to 2,147,483,647"),
        ("layers {}\nlayer {}", "mixes"),
        ('input: "a" input_dim: 1', "do not pair up"),
        ("layer { data_param { scale: 2 } transform_param { scale: 3 } }", "disagree on scale"),
    ],
)
def test_bad_text_is_refused(text, message):
    error = refusal(read_net, saved(text))
    assert error.startswith("net.prototxt:")
    assert message in error


def test_all_unknown_names_are_listed():
    text = "layer { botom: 'a'\n roi_param { deep { x: 1 } } }\nlayer { botom: 'b'\n relu_param { engine: STEAM } }"
    assert refusal(read_net, saved(text)).splitlines()[:4] == [
        "net.prototxt:1: 4 unknown names",
        '  line 1: "botom" in layer (did you mean "bottom"?), 2 times',
        '  line 2: "roi_param" in layer',
        '  line 4: "STEAM" in engine, which takes DEFAULT, CAFFE, CUDNN, MKL2017, MKLDNN',
    ]


def test_swapped_and_missing_files():
    write_binary("a.caffemodel", read_net(saved(NET)))
    assert "not a net file\n  found:    binary data" in refusal(read_net, "a.caffemodel")
    assert "not a solver file\n  found:    a net" in refusal(read_solver, "net.prototxt")
    assert refusal(read_net, "nope").startswith("nope: cannot read the net file: No such file")


def test_written_text_reads_back_without_origins():
    net = read_net(saved(NET))
    net.name = "é \\ ' \" #"
    net.layer[0].python_param.param_str = "a: 1\nb: 2"
    text = to_text(net)
    assert "origin" not in text
    assert net.layer[0].origin.line == 2
    again = read_net(saved(text))
    assert (again.name, again.layer[0].python_param) == (net.name, net.layer[0].python_param)


@pytest.mark.parametrize(
    "shapes",
    ["input_dim: [1, 2, 3, 4, 5, 6, 7, 8]", "input_shape { dim: [1, 2, 3, 4] } input_shape { dim: [5, 6, 7, 8] }"],
)
def test_input_headers_become_the_first_layer(shapes):
    net = read_net(saved(f'\ninput: "a" input: "b" {shapes} layer {{ name: "next" }}'))
    first = net.layer[0]
    assert (first.name, first.type, first.top, first.origin.line) == ("input", "Input", ["a", "b"], 2)
    assert [shape.dim for shape in first.input_param.shape] == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert (len(net.layer), net.input) == (2, [])


def test_old_layers_are_translated():
    old = """layers { name: "d" type: IMAGE_DATA image_data_param { source: "s"
                      scale: 0.5 mirror: true } include { phase: TEST } }
             layers { type: INNER_PRODUCT bottom: "x" param: "w" blobs_lr: [1, 2] weight_decay: [1, 0] }
             layers { type: SOFTMAX_LOSS loss_weight: 3 }"""
    new = """layer { name: "d" type: "ImageData" image_data_param { source: "s" }
                     transform_param { scale: 0.5 mirror: true } include { phase: TEST } }
             layer { type: "InnerProduct" bottom: "x"
                     param { name: "w" lr_mult: 1 decay_mult: 1 } param { lr_mult: 2 decay_mult: 0 } }
             layer { type: "SoftmaxWithLoss" loss_weight: 3 }"""
    net = read_net(saved(old))
    assert to_text(net) == to_text(read_net(saved(new)))
    assert locate("", at=net.layer[0], field="transform_param.scale") == 'net.prototxt:2: layer "d" (ImageData)'


def test_solvers_and_the_nets_inside_them():
    text = "solver_type: ADADELTA\ntest_net_param {}\ntest_net_param {\nlayers { type: RELU } }"
    solver = read_solver(saved(text, "solver.prototxt"))
    assert (solver.type, solver.HasField("solver_type")) == ("AdaDelta", False)
    assert locate("x", at=solver.test_net_param[1].layer[0]) == 'solver.prototxt:4: layer "" (ReLU): x'
    assert "origin" not in to_text(solver)
    assert "both given" in refusal(read_solver, saved('solver_type: SGD type: "Adam"'))


@pytest.mark.parametrize(
    ("assignment", "field", "value"),
    [
        ("base_lr=0.5", "base_lr", 0.5),
        ("lr_policy=step", "lr_policy", "step"),
        ('lr_policy = "step"', "lr_policy", "step"),
        (r"snapshot_prefix=é\n,a=b", "snapshot_prefix", r"é\n,a=b"),
        ("stepvalue=5", "stepvalue", [5]),
        ("stepvalue=5,6", "stepvalue", [5, 6]),
        ("stepvalue=[5, 6]", "stepvalue", [5, 6]),
        ("stepvalue=", "stepvalue", []),
        ("weights=a,b", "weights", ["a", "b"]),
        ("solver_mode=CPU", "solver_mode", pb.SolverParameter.CPU),
        ("test_initialization=false", "test_initialization", False),
        ("solver_type=ADAM", "type", "Adam"),
        ("train_state.stage=a", "train_state", pb.NetState(level=1, stage=["a"])),
        ("train_state={level: 2}", "train_state", pb.NetState(level=2)),
    ],
)
def test_set_field(assignment, field, value):
    solver = read_solver(saved('base_lr: 1 stepvalue: [1, 2, 3] type: "SGD" train_state { level: 1 }'))
    set_field(solver, assignment)
    assert getattr(solver, field) == value
    assert solver.origin.file == "net.prototxt"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("base_lr", "FIELD=VALUE"),
        ("base_lr=", "expected a value"),
        ("baselr=1", 'did you mean "base_lr"?'),
        ("origin.line=1", 'no field "origin"'),
        ("max_iter=1.5", "1.5"),
        ("max_iter=1 display: 2", "more than"),
        ("solver_mode=cpu", 'did you mean "CPU"?'),
        ("base_lr.x=1", "not a single block"),
    ],
)
def test_set_field_refuses(assignment, message):
    error = refusal(set_field, pb.SolverParameter(), assignment)
    assert error.startswith(f"cannot set {assignment}: ")
    assert message in error.removeprefix(f"cannot set {assignment}")


def test_paths_are_tried_from_here_and_then_from_the_file():
    net = read_net(saved(NET, "nets/net.prototxt"))
    assert f"{Path.cwd()}/db or at {Path.cwd()}/nets/db" in refusal(resolve_path, "db", net)
    saved("", "nets/db")
    assert resolve_path("db", net.layer[0]) == Path("nets/db")
    saved("", "db")
    assert resolve_path("db", net.layer[0]) == Path("db")


def test_caffes_own_files_are_read(shared):
    paths = sorted((shared / "zoo/caffe/examples").rglob("*.prototxt"))
    assert paths
    for path in paths:
        assert read_solver(path).max_iter if "solver" in path.name else read_net(path).layer
