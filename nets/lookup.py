"""Finding a net's file by its path, or by the name of a net that comes with the package."""

import os
from pathlib import Path

from ..common.errors import DemitasseError, Located, suggestion
from ..common.files import resolve_path, search_path


def packaged_nets(folder: str) -> dict[str, Path]:
    """The files of the nets in "zoo" or in "bench", by name."""
    return {path.stem: path for path in sorted((Path(__file__).resolve().parent / folder).glob("*.prototxt"))}


def find_net(name: str, at: Located | None = None, field: str | None = None, *, prefer: str = "zoo") -> Path:
    """The file `name` or, failing that, the packaged net of that name. `prefer` is the folder that is asked first.

    If a `field` of the message `at` gives the name, the file may also lie beside that message's file.
    """
    for place in search_path(name, at) if at else [Path(name)]:
        if os.path.exists(place) and not os.path.isdir(place):
            return place
    packaged = packaged_nets("bench") | packaged_nets("zoo") | packaged_nets(prefer)
    if name in packaged:
        return packaged[name]
    if at:
        return resolve_path(name, at, field)
    expected = "a .prototxt, or one of " + ", ".join(sorted(packaged))
    raise DemitasseError(f'there is no net file "{name}"', expected=expected, fix=suggestion(name, packaged))
