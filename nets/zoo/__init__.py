"""The example nets that come with the package, with the data that they train on."""

from pathlib import Path

_FOLDER = Path(__file__).resolve().parent


def names() -> list[str]:
    """The names that `find` knows."""
    return sorted(path.stem for path in _FOLDER.glob("*.prototxt"))


def find(name: str) -> Path | None:
    """The file of the net with this name, such as "lenet", or None."""
    return _FOLDER / f"{name}.prototxt" if name in names() else None
