"""The pages about nets say what is true."""

import re
from pathlib import Path

import pytest

from demitasse.layers.registry import layer_types

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.usefixtures("engine", "in_tmp_path")
def test_the_python_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize("name", sorted(layer_types()))
def test_every_layer_and_setting_is_listed(name):
    (row,) = re.findall(rf"^\| `{name}` \|.*", (DOCS / "layers.md").read_text(), re.MULTILINE)
    if layer_types()[name].bottoms:
        fields = [attribute.path.split(".")[1] for attribute in layer_types()[name].attributes().values()]
        assert not [field for field in fields if f"`{field}`" not in row and not field.endswith(("_h", "_w"))]
