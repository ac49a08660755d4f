"""The commands and scripts under mpirun."""

import json
import re
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from mpi_jobs import TRAIN, mpich, run, script, succeed
from small_nets import small_gpt
from training_files import NET, write_choices, write_solver

from demitasse import TEST, Net, get_solver
from demitasse.kernels.runtime.cores import available_cores
from demitasse.proto import read_weights
from demitasse.tools.main import main

COMMAND = TRAIN[:-1]


def test_only_rank_0_prints_and_writes(tmp_path):
    """With a cold kernel cache, which the ranks fill together."""
    Path("net.prototxt").write_text(NET.replace("batch_size: 3", "batch_size: 5"))
    command = [*mpich(), "-n", 2, *TRAIN, "--net", "net.prototxt", "--epochs", 4]
    _, out, _ = succeed(command, DEMITASSE_THREADS="", DEMITASSE_CACHE=str(tmp_path / "cache"))
    threads = max(1, available_cores() // 2)
    assert (
        len(re.findall(rf"batches of 2 x 4\) on 2 ranks on 1 host, each with \w+ kernels, {threads} thread", out)) == 1
    )
    assert out.count("Done in") == 1
    assert "waiting" in out
    assert [path.name for path in Path("runs").iterdir()] == ["tiny-1"]
    records = [json.loads(line) for line in Path("runs/tiny-1/metrics.jsonl").read_text().splitlines()]
    assert [record["iter"] for record in records if "wait_ms" in record] == [3, 6, 9, 11]


@pytest.mark.parametrize("batches", [1, 7])
def test_a_shared_test_equals_one_process(batches, capsys):
    solver = get_solver("solver.prototxt")
    solver.step(3)
    solver.net.save("weights")
    flags = ["test", "--net", "net.prototxt", "--weights", "weights", "--json", "--iterations", str(batches)]
    assert main(flags) == 0
    assert succeed([*mpich(), "-n", 3, *COMMAND, *flags]).out == capsys.readouterr().out


def test_two_ranks_train_a_gpt_with_dropout_as_one_process_does():
    Path("net.prototxt").write_text(small_gpt(batch_size=4))
    # Adam would blow up the rounding in the gradient of the keys' bias, which is zero.
    flags = ["--net", "net.prototxt", "--max-iter", "5", "--seed", "1", "--global-batch", "4", "--set", "delta=1e-3"]
    assert main(["train", *flags, "--out", "one"]) == 0
    succeed([*mpich(), "-n", 2, *TRAIN, *flags, "--out", "two"])
    start = Net("net.prototxt", TEST, seed=1, engine="reference")
    one, two = (Net("net.prototxt", TEST, f"{run}/final.caffemodel", engine="reference") for run in ("one", "two"))
    for first, wanted, got in zip(*(net.parameters.blobs for net in (start, one, two)), strict=True):
        moved = np.abs(wanted.data - first.data).max()  # Weights near 1 round by 1e-7 in each update.
        assert np.abs(got.data - wanted.data).max() < 1e-3 * moved + 5e-7 < moved / 10, wanted.name


def test_a_script_starts_from_rank_0s_weights_and_saves_mean_statistics():
    write_solver(random_seed=None, base_lr=0)
    Path("net.prototxt").write_text(
        'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 2 dim: 1 } } }\n'
        'layer { name: "norm" type: "BatchNorm" bottom: "x" top: "y" }\n'
        'layer { name: "scale" type: "Scale" bottom: "y" top: "z" loss_weight: 1 }\n'
    )
    text = """
solver.net.params["scale"][0].data[...] = solver.rank + 5
solver.net.blobs["x"].data[:, 0] = [0, 2 + 4 * solver.rank]
solver.step()
assert solver.net.params["scale"][0].data == 5
solver.snapshot()
"""
    succeed([*mpich(), "-n", 2, *script(text)])
    statistics = [blob.data[0] for blob in read_weights("solver_iter_1.caffemodel")["norm"]]
    assert statistics == [(1 + 3) / 2, (2 + 18) / 2, 1]


def test_a_script_sees_mean_gradients_and_any_rank_can_stop_it():
    Path("net.prototxt").write_text(
        'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 1 dim: 2000 } } }\n'
        'layer { name: "scale" type: "Scale" bottom: "x" top: "y" loss_weight: 1 }\n'
    )
    text = """
import demitasse
for alone in (False, True):
    solver = demitasse.get_solver("solver.prototxt", alone=alone)
    rank = demitasse.cluster.join().rank
    solver.net.blobs["x"].data[...] = 1 + rank
    held = solver.net.params["scale"][0].diff
    solver.listener.on_step = lambda iteration, loss: rank == 1 and iteration == 3 and solver.stop()
    solver.step(5)
    assert (held == (1 + rank if alone else 1.5)).all()
    assert solver.iter == (5 if alone and rank == 0 else 3)
demitasse.common.errors.notice(f"a word from rank {rank}")
"""
    assert "a word from rank 1" in succeed([*mpich(), "-n", 2, sys.executable, "-c", text]).err


def test_ranks_that_cannot_share_memory_send_messages():
    text = "if solver.rank == 1: del os.memfd_create\ndemitasse.get_solver('solver.prototxt').step()"
    assert succeed([*mpich(), "-n", 2, *script(text)]).err.count("cannot share memory") == 1


def test_commands_for_one_process_are_refused():
    result = run([*mpich(), "-n", 2, *COMMAND, "time", "--net", "net.prototxt"])
    assert result.status == 1
    assert "time measures one process" in result.err


def test_scale_measures_and_projects():
    out = succeed([*mpich(), "-n", 2, *COMMAND, "scale", "--net", "net.prototxt", "--rounds", 1]).out
    assert re.search(r"ranks, without overlap( +[\d.,]+){4}%", out)
    assert re.search(r"projection, not a measurement.*\n.*1,024", out)


@pytest.mark.parametrize("sharding", ["on", "off"])
def test_ranks_take_different_branches(sharding):
    """In turn: both ranks run the branch, neither, only rank 1, neither. Then a script's own passes, on rank 0."""
    write_choices([1, 1, 0, 0, 0, 1, 0, 0, 1, 0])
    write_solver(f'weight_decay: 0.1 shard_update: "{sharding}"')
    text = """
states = []
for turn in range(5):
    if turn < 4:
        solver.step(1)
    else:
        solver.net.clear_param_diffs(), solver.net.forward(), solver.net.backward(), solver.apply_update()
    states.append([blob.data.tolist() for name in ("inner", "norm") for blob in solver.net.params[name]])
open(f"{solver.rank}.txt", "w").write(repr(states))
"""
    succeed([*mpich(), "-n", 2, *script(text)])
    first, second = (json.loads(Path(f"{rank}.txt").read_text()) for rank in range(2))
    assert first == second
    assert [before[0] != after[0] for before, after in pairwise(first)] == [False, True, False, True]
    assert (first[0], first[2]) == (first[1], first[3])
