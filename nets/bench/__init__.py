"""The nets that `demitasse bench` times by default. Each is fed by an Input layer.

Beside six well-known ones, three have shapes that kernels are rarely tuned for: `oddnet` (odd sizes and batch, channel
counts that fill no block), `densenet` (dense concatenation) and `resnext` (groups of 4 and 8 channels).
"""

from pathlib import Path

_FOLDER = Path(__file__).resolve().parent


def names() -> list[str]:
    """The names that `find` knows."""
    return sorted(path.stem for path in _FOLDER.glob("*.prototxt"))


def find(name: str) -> Path | None:
    """The file of the net with this name, such as "resnet50", or None."""
    return _FOLDER / f"{name}.prototxt" if name in names() else None
