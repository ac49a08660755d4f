"""What the direct and the Winograd kernel share: each multiplies a source by weights, one band at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from ...codegen.bands import Bands
from ...codegen.kernel import Kernel, Machine
from ...gemm.microkernel import MicroKernel
from ...ir.expr import Expr
from ...ir.layout import Dims
from ...ir.tensor import Tensor
from .geometry import Geometry, Strips


@dataclass(frozen=True)
class Tiling(ABC):
    """A task takes one band, and some strips of one group."""

    geometry: Geometry
    bands: Bands
    strips: Strips
    micro: MicroKernel

    @property
    def tasks(self) -> int:
        return self.bands.count * self.geometry.groups * self.strips.splits

    @property
    def needs_packing(self) -> bool:
        """Whether the weights do not serve as the layer keeps them."""
        return self.micro.packing > 1 or self.geometry.backward

    def packs_in_tasks(self, machine: Machine) -> bool:
        """Where each weight is used by one task alone, that task packs it, which spares a memory pass."""
        used_once = self.bands.count == self.geometry.weight_dims.n and self.geometry.window.taps == 1
        return self.needs_packing and used_once and not machine.steady_weights

    @abstractmethod
    def cycles(self, machine: Machine) -> float:
        """The cost model's estimate for the whole pass."""


T = TypeVar("T", bound=Tiling)


@dataclass(frozen=True)
class TiledConvolution(Kernel, Generic[T]):
    """The forward pass or, with a reversed geometry and transposed weights, the data gradient."""

    source: Expr
    weights: Tensor
    tiling: T

    @property
    def dims(self) -> Dims:
        return self.tiling.geometry.result_dims

    @property
    def tasks(self) -> int:
        return self.tiling.tasks

    @property
    def speed(self) -> float:
        return self.tiling.micro.speed

    @property
    def pieces(self) -> int:
        return self.tiling.bands.count

    @property
    def pieces_within_images(self) -> bool:
        return self.tiling.bands.images == 1

    def share_read(self, tensor: Tensor) -> float:
        return self.tiling.geometry.share_read(self.source, tensor)
