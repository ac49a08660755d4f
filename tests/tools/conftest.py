import pytest
from training_files import write_project


@pytest.fixture(autouse=True)
def _project(in_tmp_path):
    write_project()
