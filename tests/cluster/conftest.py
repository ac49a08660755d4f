from functools import cache

import pytest
import replicas
from training_files import write_project, write_solver


@pytest.fixture(autouse=True)
def _project(in_tmp_path, monkeypatch):
    write_project()
    write_solver()
    monkeypatch.setenv("DEMITASSE_THREADS", "1")


@pytest.fixture(scope="session")
def one_process():
    """What each way of training gives without MPI."""
    return cache(lambda way: replicas.train(way, 1))
