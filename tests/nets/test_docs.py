"""The pages about nets say what is true."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.usefixtures("engine", "in_tmp_path")
def test_the_python_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
