"""Fixtures for all tests."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from demitasse.common.errors import notice


@pytest.fixture(scope="session")
def shared() -> Path:
    """The reference material beside the checkout. Tests that ask for it are skipped where it is absent."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "conformance").is_dir():
        pytest.skip("there is no reference material in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_kernel_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Neither trust nor fill the user's own cache. Parallel workers share one."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEMITASSE_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels"))
        yield


@pytest.fixture(autouse=True)
def _fresh_notices() -> None:
    """A notice is given once in a process, which would make tests depend on their order."""
    notice.cache_clear()


@pytest.fixture
def in_tmp_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Work in an empty folder, so that paths in files and in messages are short."""
    monkeypatch.chdir(tmp_path)
