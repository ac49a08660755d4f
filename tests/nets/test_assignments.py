"""An assignment through the Python interface takes effect, or is refused."""

import copy

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, linear, source

import demitasse
from demitasse import TEST, DemitasseError

HEADS = (source("x", 1, 3), linear("old", "x", 2), linear("new", "x", 2))
ONES = np.ones((1, 3), np.float32)

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def by_item(net, blobs):
    net.params["new"][0], net.params["new"][-1] = blobs


def by_name(net, blobs):
    net.params["new"] = blobs


def by_update(net, blobs):
    net.params.update(new=blobs)


def by_layer(net, blobs):
    net.layer_dict["new"].blobs = blobs


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("assign", [by_item, by_name, by_update, by_layer])
@pytest.mark.parametrize("own", [True, False])
def test_an_assigned_blob_is_used_followed_and_saved(engine, assign, own):
    net = build(*HEADS, phase=TEST, engine=engine)
    net.forward(x=ONES)
    weights, bias = (net if own else build(*HEADS, seed=2)).params["old"]
    assign(net, [weights, bias])
    assert net.params["new"][0] is weights is net.layers[-1].blobs[0]
    weights.data[...], bias.data[...] = 2, 1
    assert net.forward()["new"].tolist() == [[7, 7]]
    for name in ("w.caffemodel", "w.h5"):
        net.save(name)
        assert build(*HEADS, phase=TEST, engine=engine, weights=name).forward(x=ONES)["new"].tolist() == [[7, 7]]


@pytest.mark.parametrize("own", [True, False])
def test_blobs_can_be_swapped_and_put_back(own):
    net = build(*HEADS, phase=TEST)
    other = net if own else build(*HEADS, phase=TEST, seed=2)
    ours, theirs = net.forward(x=ONES)["new"].copy(), other.forward(x=ONES)["old"].copy()
    for expected in ([theirs, ours], [ours, theirs]):
        net.params["new"][0], other.params["old"][0] = other.params["old"][0], net.params["new"][0]
        np.testing.assert_allclose([net.forward()["new"], other.forward()["old"]], expected, rtol=1e-6)


def solver_of(*lines):
    net = "\n".join([*lines, layer("EuclideanLoss", "loss", "old sum")])
    settings = 'base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" random_seed: 1 test_iter: 1 test_interval: 100'
    solver = demitasse.get_solver(f"{settings} net_param {{ {net} }}")
    solver.net.blobs["x"].data[...] = [1, 2, 3]
    return solver


def test_an_assigned_parameter_trains_like_a_shared_one():
    doubled, name = layer("Eltwise", "sum", "new new"), 'param { name: "w" }'
    named = solver_of(HEADS[0], linear("old", "x", 2, name), linear("new", "x", 2, name), doubled)
    assigned = solver_of(*HEADS, doubled)
    assigned.net.params["new"][0] = assigned.net.params["old"][0]
    before = named.net.params["new"][0].data.copy()
    named.step(3)
    assigned.step(3)
    assert not np.allclose(before, named.net.params["new"][0].data)
    for net in (assigned.net, *assigned.test_nets):
        np.testing.assert_allclose(net.params["new"][0].data, named.net.params["new"][0].data, rtol=1e-6)


def test_a_blob_of_another_net_is_trained():
    lines = *HEADS, layer("Eltwise", "sum", "new new")
    copied, assigned, lender = solver_of(*lines), solver_of(*lines), build(*HEADS, seed=5).params["new"][0]
    copied.net.params["new"][0].data = lender.data
    assigned.net.params["new"][0] = lender
    copied.step(3)
    assigned.step(3)
    np.testing.assert_array_equal(lender.data, copied.net.params["new"][0].data)


@pytest.mark.parametrize(
    "statement",
    [
        "net.params['new'][0] = np.zeros((2, 3))",
        "net.params['new'][0] = net.params['old'][1]",
        "net.params['new'] = net.params['old'][:1]",
        "net.params['new'] = net.params['old'][0]",
        "net.params['new'] = [net.params['old'][0], net.params['old'][0]]",
        "net.params['knew'] = net.params['old']",
        "net.params['new'].append(net.params['old'][0])",
        "del net.params['new'][1]",
        "net.params = {}",
        "net.blobs['x'] = np.zeros((1, 3))",
        "net.blobs.update(x=net.blobs['old'])",
        "net.blobs['x'].data = np.zeros((2, 3))",
        "net.blobs['x'].diff = 'one'",
        "net.blobs = {}",
        "net.layers[-1] = net.layers[-2]",
        "del net.layers[-1]",
        "net.layers[-1].num_output = 3",
        "net.layers[-1].phase = 0",
        "net.layer_dict['new'] = net.layer_dict['old']",
        "net.blob_loss_weights['new'] = 1",
        "net.bottom_names['new'][0] = 'old'",
        "net.phase = 0",
    ],
)
def test_what_cannot_take_effect_is_refused(statement):
    net = build(*HEADS, phase=TEST, engine="reference")
    before = net.forward(x=ONES)["new"].copy()
    with pytest.raises(DemitasseError):
        exec(statement, {"net": net, "np": np})
    np.testing.assert_array_equal(net.forward()["new"], before)


def test_data_and_diff_can_be_assigned():
    net = build(*HEADS, phase=TEST)
    net.blobs["x"].data, net.params["new"][0].data, net.params["new"][0].diff = ONES, 1, 3
    net.params["new"][0].data *= 2
    assert net.forward()["new"].tolist() == [[6, 6]]
    assert (net.params["new"][0].diff == 3).all()


def test_copies_of_the_containers_are_ordinary():
    net = build(*HEADS, phase=TEST)
    copies = copy.copy(net.params), net.blobs.copy(), copy.copy(net.layers), net.params["new"][:]
    assert list(map(type, copies)) == [dict, dict, list, list]


SOLVED = *HEADS, layer("Eltwise", "sum", "new new")


@pytest.mark.parametrize(
    "statement",
    [
        "solver.net = solver.test_nets[0]",
        "solver.test_nets[0] = solver.net",
        "solver.type = 'Adam'",
        "solver.param.type = 'Adam'",
        "solver.param.test_iter[0] = 5",
        "solver.param.average_loss = 5",
        "solver.param.regularization_type = 'L1'",
        "solver.param.lr_policy = 'step'",
        "solver.param.momentum = 1",
    ],
)
def test_a_change_that_a_solver_cannot_follow_is_refused_and_undone(statement):
    solver, untouched = solver_of(*SOLVED), solver_of(*SOLVED)
    solver.step(1)
    with pytest.raises(DemitasseError):
        exec(f"{statement}; solver.step(1)", {"solver": solver})
    solver.step(1)
    untouched.step(2)
    np.testing.assert_array_equal(solver.net.params["new"][0].data, untouched.net.params["new"][0].data)


def test_a_solver_follows_new_settings(caplog):
    solver = solver_of(*SOLVED)
    settings, before = copy.deepcopy(solver.param), solver.net.params["new"][0].data.copy()
    settings.base_lr = 0
    solver.param = settings
    solver.base_lr = 1
    solver.step(1)
    np.testing.assert_array_equal(solver.net.params["new"][0].data, before)
    assert "the setting is solver.param.base_lr" in caplog.text


class Offset(demitasse.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(2)

    def reshape(self, bottom, top):
        top[0].reshape(2)

    def forward(self, bottom, top):
        top[0].data = self.blobs[0].data
        if self.param_str:
            top[0] = self.blobs[0]


def test_assignments_in_and_to_a_python_layer():
    def offset(text):
        return layer("Python", "p", "", f'python_param {{ module: "{__name__}" layer: "Offset" param_str: "{text}" }}')

    net = build(*HEADS, offset(""))
    net.layer_dict["p"].blobs = [net.params["old"][1]]
    net.params["old"][1].data = 4
    net.save("w")
    assert net.forward()["p"].tolist() == build(*HEADS, offset(""), weights="w").forward()["p"].tolist() == [4, 4]
    with pytest.raises(DemitasseError, match="cannot change a layer's list of tops"):
        build(offset("assign")).forward()
