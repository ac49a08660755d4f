"""Layers that users write in Python, with pycaffe's protocol."""

import importlib.machinery
import importlib.util
import os
import sys
import weakref
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from ..cluster.messages import decode, encode
from ..common.caffe_names import install_as_caffe
from ..common.errors import locate, suggestion
from ..kernels.ir.layout import Array, Shape
from ..proto import caffe_pb2 as pb
from .blob import Blob
from .dtypes import ANY, DType, Signature
from .node import Attribute, Node, Parameter, Port, Shapes, register


class BlobList(list[Blob]):
    """A Python layer's parameters."""

    def add_blob(self, *shape: int) -> None:
        """Add a parameter of zeros. Call it in `setup`."""
        self.append(Blob(str(len(self)), ()))
        self[-1].reshape(*shape)


class Layer:
    """The base class of Python layers. `bottom` and `top` are lists of the net's blobs.

    `param_str` is that of the layer's `python_param`, `phase` is TRAIN or TEST, and `blobs` are its parameters.
    """

    type = "Python"
    name: str
    param_str: str
    param_str_: str
    """Its name in the Caffe of Faster R-CNN."""
    phase: int

    def __init__(self, param: pb.NodeParameter | None = None) -> None:
        """Take the layer's description, which Caffe passes, and ignore it."""

    @property
    def blobs(self) -> BlobList:
        blobs: BlobList = vars(self).setdefault("blobs", BlobList())
        return blobs

    @blobs.setter
    def blobs(self, blobs: Sequence[Blob]) -> None:
        self.blobs[:] = blobs  # In a net, the list sees to it that this takes effect.

    def setup(self, bottom: list[Blob], top: list[Blob]) -> None:
        """Called once, as the net is built."""

    def reshape(self, bottom: list[Blob], top: list[Blob]) -> None:
        """Give the tops their shapes. Called after `setup`, and before each `forward`."""

    def forward(self, bottom: list[Blob], top: list[Blob]) -> None:
        """Write the `data` of the tops, which may be reshaped here too."""
        raise NotImplementedError(f"{self.__class__.__name__} has no forward method")

    def backward(self, top: list[Blob], propagate_down: list[bool], bottom: list[Blob]) -> None:
        """Write the `diff` of the bottoms for which `propagate_down` holds, and add to that of the parameters."""
        raise NotImplementedError(f"{self.__class__.__name__} has no backward method")

    def get_snapshot_state(self) -> Any:
        """What snapshots must hold for the layer to go on exactly, such as its place in its data; by default, None.

        It may have numbers, text, bytes and NumPy arrays, in lists, tuples and dictionaries. A solver also asks before
        each iteration, in case that has to be undone.
        """

    def set_snapshot_state(self, state: Any) -> None:
        """Go back to what `get_snapshot_state` returned."""
        raise NotImplementedError(f"{self.__class__.__name__} has no set_snapshot_state method")


@register("Python")
class Python(Node):
    """The class `layer` of the Python module `module`, a subclass of `demitasse.Layer`.

    Building a net with this layer imports the module, and so **runs code that the net's file names**. Checking or
    drawing the net does not. The module is sought on Python's path, then beside that file and in the working folder.
    """

    bottoms = (Port("x", optional=True, repeated=True),)
    tops = (Port("y", optional=True, repeated=True),)
    signatures = (Signature((ANY,), (DType.FLOAT32,)),)
    dynamic = has_effects = True
    without_effect = ("python_param.share_in_parallel",)
    module = Attribute[str]("python_param.module", required=True)
    layer = Attribute[str]("python_param.layer", required=True)
    param_str = Attribute[str]("python_param.param_str")

    instance: Layer | None = None
    shapes: list[Shape] | None = None
    """What stands in for the shapes of the tops, where the user's code is not to run."""

    def attach(self, bottom: list[Blob], top: list[Blob]) -> None:
        """Import the user's class, which is to work on these blobs."""
        self.bottom, self.top = bottom, top
        self._copies: list[tuple[weakref.ref[Array], Blob]] = []
        """Arrays that the user may have kept from `setup`, of parameters which turned out to be shared."""
        self.instance = layer = self._find_class()(self.spec)
        layer.name, layer.phase = self.name, self.phase
        layer.param_str = layer.param_str_ = self.param_str

    def call(self, method: str, *arguments: object) -> object:
        """Call a method of the user's layer. Its exceptions pass as they are, as in pycaffe."""
        for kept, blob in self._copies:
            if (array := kept()) is not None:
                array[...] = blob.data_mirror.read().reshape(array.shape)
        try:
            return getattr(self.instance, method)(*arguments)
        except Exception as error:
            error.add_note(locate(f"raised in {self.module}.{self.layer}.{method}", at=self.spec))
            raise

    def save_state(self) -> bytes | None:
        if not self._has("get_snapshot_state"):
            return None
        if not self._has("set_snapshot_state"):
            raise self.error(f"{self.layer} has get_snapshot_state, but no set_snapshot_state", "python_param.layer")
        state = self.call("get_snapshot_state")
        try:
            return encode(state)
        except (TypeError, ValueError, RecursionError) as error:
            raise self.error(
                f"a snapshot cannot hold what {self.layer}.get_snapshot_state returns",
                "python_param.layer",
                found=str(error),
                expected="numbers, text, bytes and NumPy arrays, in lists, tuples and dictionaries",
            ) from None

    def load_state(self, state: bytes | None) -> None:
        if state is not None and self._has("set_snapshot_state"):
            self.call("set_snapshot_state", decode(state))
        elif state is not None:
            self.warn(f"{self.layer} has no set_snapshot_state, so its state in the snapshot is not used")
        elif self._has("get_snapshot_state"):
            self.warn("the snapshot has no state for this layer, so it does not go on from where it was")
        elif not self.spec.bottom:
            self.warn(f"its data does not go on from where it was, since {self.layer} has no get_snapshot_state")

    def _has(self, method: str) -> bool:
        return getattr(type(self.instance), method, None) not in (None, getattr(Layer, method))

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if self.instance is None:
            return []
        self.call("setup", self.bottom, self.top)
        self.call("reshape", self.bottom, self.top)  # Some layers size their parameters here.
        self._just_reshaped = True
        return [Parameter(str(index), blob.shape) for index, blob in enumerate(self.instance.blobs)]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if self.instance is not None:
            if not self._just_reshaped:
                self.call("reshape", self.bottom, self.top)
            self._just_reshaped = False
            return [blob.shape for blob in self.top]
        if self.shapes is None and self.spec.top:
            fix = f"give them, as in --shape {self.spec.top[0]}=1,3,224,224"
            raise self.error("only the layer's own code can tell the shapes of its tops", "top", fix=fix)
        return self.shapes or []

    def adopt_parameters(self, *, initialise: Sequence[bool]) -> None:
        """Let the blobs that `setup` added, and their arrays, stand for the parameters that the net has made."""
        assert self.instance is not None
        for own, real, first_user in zip(self.instance.blobs, self.blobs, initialise, strict=True):
            if first_user:
                real.data_mirror.follow(own.data_mirror.owner())
            else:
                self._copies.append((weakref.ref(own.data_mirror.owner()), real))
            own.data_mirror, own.diff_mirror = real.data_mirror, real.diff_mirror
        self.instance.blobs[:] = self.blobs

    def _find_class(self) -> type[Layer]:
        module = self._import()
        found = getattr(module, self.layer, None)
        if isinstance(found, type) and issubclass(found, Layer):
            return found
        if found is not None:
            raise self.error(f"{self.module}.{self.layer} is not a subclass of caffe.Layer", "python_param.layer")
        raise self.error(
            f'the module "{self.module}" has no class "{self.layer}"',
            "python_param.layer",
            found=getattr(module, "__file__", None),
            fix=suggestion(self.layer, vars(module)),
        )

    def _import(self) -> ModuleType:
        if not all(self.module.split(".")) or self.module.endswith(".py") or "/" in self.module:
            fix = 'name it as an import statement would: "my_layers" for my_layers.py'
            raise self.error(f'"{self.module}" is not the name of a module', "python_param.module", fix=fix)
        install_as_caffe()
        _extend_path(self.module.partition(".")[0], [os.path.dirname(self.spec.origin.file), ""])
        try:
            return importlib.import_module(self.module)
        except ModuleNotFoundError as error:
            own = f"{self.module}.".startswith(f"{error.name}.")
            fix = "put it beside the net's file, or add its folder to PYTHONPATH" if own else "install what it imports"
            cause = f'cannot import the module "{self.module}"'
            raise self.error(cause, "python_param.module", found=str(error), fix=fix) from error


def _extend_path(name: str, folders: list[str]) -> None:
    """If Python cannot find this module, add the first of the folders that has it."""
    importlib.invalidate_caches()
    if name in sys.modules or importlib.util.find_spec(name):
        return
    for folder in map(os.path.abspath, folders):
        if importlib.machinery.PathFinder.find_spec(name, [folder]):
            sys.path.append(folder)
            return
