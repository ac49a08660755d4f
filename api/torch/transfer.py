"""Copying PyTorch's tensors into an engine's arrays, and out of them."""

from collections.abc import Sequence
from typing import Any

import torch

from ...kernels.codegen.kernel import Machine
from ...kernels.ir.layout import Blocked, Layout
from ...kernels.ir.tensor import FLOAT
from ...kernels.ops.blocking import Blocking, Panels
from ...layers.mirror import Storage
from .strides import is_dense


class Transfer:
    """Copies a list of tensors to as many storages or, unless `inward`, from them. Shapes differ only by axes of 1.

    One kernel does all the transposing. PyTorch copies what is stored in rows.
    """

    def __init__(self, storages: Sequence[Storage], machine: Machine, *, inward: bool) -> None:
        self._storages, self._machine, self._inward = storages, machine, inward
        with torch.inference_mode(False):
            views = list(map(_as_tensor, storages))
        self._views = {index: view for index, view in enumerate(views) if view is not None}
        self._blocked = [index for index, view in enumerate(views) if view is None]
        self._kernels: dict[object, tuple[Blocking, list[int]]] = {}

    def __call__(self, tensors: Sequence[Any]) -> None:
        for index, view in self._views.items():
            self._copy(tensors[index], view)
        if not self._blocked:
            return
        listed = [tensors[index] for index in self._blocked]
        key = tuple((tensor.stride(), tensor.dtype) for tensor in listed)
        if key not in self._kernels:
            self._kernels[key] = self._plan(listed)
        kernel, awkward = self._kernels[key]
        for place in awkward:
            listed[place] = torch.empty(listed[place].shape, dtype=torch.float32, device="cpu")
            if self._inward:
                listed[place].copy_(tensors[self._blocked[place]])
        kernel([tensor.data_ptr() for tensor in listed])
        for place in () if self._inward else awkward:
            tensors[self._blocked[place]].copy_(listed[place])

    def _copy(self, tensor: Any, view: Any) -> None:
        if isinstance(view, Storage):
            if self._inward:
                return view.write(tensor.float().numpy(force=True).reshape(view.layout.shape))
            view = torch.from_numpy(view.read())
        view = view if view.shape == tensor.shape else view.view(tensor.shape)
        return view.copy_(tensor) if self._inward else tensor.copy_(view)  # type: ignore[no-any-return]

    def _plan(self, tensors: Sequence[Any]) -> tuple[Blocking, list[int]]:
        """The kernel, and the places of the tensors that must go by way of a contiguous one of float32."""
        storages, panels, awkward = [self._storages[index] for index in self._blocked], [], []
        for place, (tensor, (_, layout)) in enumerate(zip(tensors, storages, strict=True)):
            fits = tensor.dtype == torch.float32 and is_dense(tensor)
            if not (found := fits and Panels.of(layout, tensor.view(layout.shape).stride())):
                found = Panels.of(layout, torch.empty(layout.shape, device="meta").stride())
                awkward.append(place)
            assert found
            panels.append(found)
        return Blocking(panels, [each.buffer for each in storages], self._machine, to_blocks=self._inward), awkward


def _as_tensor(storage: Storage) -> Any:
    """A tensor on the memory of a storage that is in rows. None for one that suits the kernel, or else the storage."""
    buffer, layout = storage
    if buffer.dtype.kind not in "fib" or not buffer.flags.writeable or min(buffer.strides, default=0) < 0:
        return storage
    if type(layout) is Layout:
        return torch.from_numpy(buffer)
    if isinstance(layout, Blocked) and layout.dims.pixels == 1:
        return torch.from_numpy(buffer).flatten(1)[:, : layout.dims.c]
    return None if buffer.dtype == FLOAT else storage
