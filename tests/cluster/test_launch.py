"""Ranks that a launcher started never train alone, and a process that is alone does."""

import os
from pathlib import Path

import h5py
import pytest
from mpi_jobs import OPEN_MPI_LIBRARY, TRAIN, mpich, open_mpi, run, script, succeed
from training_files import NET

from demitasse.cluster.launchers import find_launcher

JOB = [*TRAIN, "--net", "net.prototxt", "--max-iter", 2, "--engine", "reference"]
SLURM_SHELL = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"}
ONLY_PMIX = ["env", "-u", "OMPI_COMM_WORLD_SIZE", "-u", "OMPI_COMM_WORLD_LOCAL_RANK"]


@pytest.mark.parametrize(
    ("launcher", "environment"),
    [
        (lambda: [*mpich(), "-pmi-port", "-n", 2], {}),
        (lambda: [*mpich(), "-n", 2], SLURM_SHELL),
        (lambda: [*open_mpi(), "-n", 2, *ONLY_PMIX], OPEN_MPI_LIBRARY),
    ],
)
def test_mpi_tells_the_number_of_ranks(launcher, environment):
    assert succeed([*launcher(), *JOB], **environment).out.count("on 2 ranks") == 1


@pytest.mark.parametrize(
    ("launcher", "environment"),
    [
        (lambda: open_mpi() and [*mpich(), "-pmi-port", "-n", 2], OPEN_MPI_LIBRARY),
        (lambda: mpich() and [*open_mpi(), "-n", 2, *ONLY_PMIX], {}),
    ],
)
def test_a_library_that_cannot_reach_the_launcher_is_refused(launcher, environment):
    result = run([*launcher(), *JOB], **environment)
    assert result.status != 0
    assert "the launcher does not match the MPI library" in result.err
    assert not Path("runs").exists()


def test_one_rank_is_alone():
    assert "ranks" not in succeed([*mpich(), "-pmi-port", "-n", 1, *JOB]).out


@pytest.mark.parametrize("offered", [{}, {"PMI_SIZE": "4", "PMI_FD": "9"}, {"PMIX_NAMESPACE": "slurm.pmix.7.0"}])
def test_a_command_in_an_interactive_slurm_shell_is_alone(offered):
    succeed(
        script("assert 'mpi4py' not in sys.modules and sys.excepthook is sys.__excepthook__"), **SLURM_SHELL | offered
    )


@pytest.mark.parametrize(
    ("environment", "asked"),
    [
        ({}, False),
        ({"PMIX_MCA_gds": "hash", "OMPI_MCA_btl": "tcp", "SLURM_NTASKS": "4"}, False),
        ({"PMI_CONTROL_PORT": "1"}, True),
        ({"PMIX_RANK": "0"}, True),
        (SLURM_SHELL | {"SLURM_PROCID": "1"}, True),
        (SLURM_SHELL | {"SLURM_TASK_PID": "own"}, True),
        ({"SLURM_STEP_NUM_TASKS": "4", "OMPI_COMM_WORLD_SIZE": "1"}, False),
    ],
)
def test_when_mpi_is_asked(environment, asked, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value.replace("own", str(os.getpid())))
    assert bool(find_launcher()) == asked


def test_each_rank_writes_its_own_rows_in_tests_too():
    output = (
        'layer { name: "o" type: "HDF5Output" bottom: "fc" bottom: "label" hdf5_output_param { file_name: "o.h5" } }'
    )
    Path("net.prototxt").write_text(NET + output)
    succeed([*mpich(), "-n", 2, *JOB])
    assert sorted(path.name for path in Path().glob("*.h5")) == ["o.rank0.h5", "o.rank1.h5"]
    for rank in range(2):
        with h5py.File(f"o.rank{rank}.h5") as file:
            assert len(file["data"]) == 2 * 4 + 12 // 2
