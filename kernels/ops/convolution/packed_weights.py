"""Weights as a micro-kernel wants them: in its words, and with inputs and outputs exchanged for the data gradient."""

from dataclasses import dataclass

from ...codegen.access import Epilogue, Task
from ...codegen.bands import portion
from ...codegen.dsl import Index, Pointer, Vec, least, unravel
from ...codegen.kernel import Kernel
from ...gemm.microkernel import MicroKernel
from ...gemm.packing import pair_blocks, pair_lanes, transpose_square
from ...ir.layout import BLOCK, Dims, ceil_div
from ...ir.tensor import Tensor
from .geometry import Geometry


@dataclass(frozen=True)
class PackedWeights(Kernel):
    """From the forward pass's [K/16][tap][C][16] to [outputs/16][tap][words of inputs][16] of `geometry`.

    That geometry may be the reversed one. Words past the last input are zero.
    """

    weights: Tensor
    geometry: Geometry
    micro: MicroKernel

    @property
    def title(self) -> str:
        return "transpose" if self.geometry.backward else "paired weights"

    @property
    def words(self) -> int:
        return self.micro.words(self.geometry.inputs)

    @property
    def dims(self) -> Dims:
        return self.geometry.weight_dims._replace(h=self.geometry.window.taps * self.words)

    @property
    def tasks(self) -> int:
        return self.dims.n * self.dims.blocks

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        (image, block), square = unravel(task, self.dims.blocks), k.scratch(BLOCK * BLOCK)
        with out.block(block, 0) as put:
            for tap in k.range(self.geometry.window.taps):
                for line in k.range(ceil_div(self.words, BLOCK)):
                    self.pack_square(k, image, block, tap, line, square)
                    first, count = portion(line, BLOCK, self.words)
                    for i in k.range(count):
                        put(image, tap * self.words + first + i, (square + i * BLOCK).load())

    def pack_square(self, k: Task, image: Index, block: Index, tap: Index, line: Index, to: Pointer) -> None:
        """Sixteen words of one tap, for one block of outputs."""
        (self._transposed if self.geometry.backward else self._paired)(k, image, block, tap, line, to)

    def _paired(self, k: Task, image: Index, block: Index, tap: Index, line: Index, to: Pointer) -> None:
        inputs = self.geometry.inputs
        rows = k.address(self.weights, image, block, tap * inputs)

        def row(channel: Index) -> Vec:
            (rows + (channel + 4 * BLOCK) * BLOCK).prefetch()
            if inputs % (2 * BLOCK) == 0:
                return (rows + channel * BLOCK).load()
            return (k.integer(channel) < inputs).pick((rows + least(channel, inputs - 1) * BLOCK).load(), 0.0)

        for word in k.range(BLOCK):
            channel = 2 * (line * BLOCK + word)
            (to + word * BLOCK).store(pair_blocks(row(channel), row(channel + 1)))

    def _transposed(self, k: Task, image: Index, block: Index, tap: Index, line: Index, to: Pointer) -> None:
        g, packing = self.geometry, self.micro.packing
        first, rows = portion(block % g.out_blocks, BLOCK, g.outputs)

        def source(in_block: Index) -> Pointer:
            start = k.address(
                self.weights, image, block // g.out_blocks * g.in_blocks + in_block, tap * g.outputs + first
            )
            for row in range(0, BLOCK, 4 // self.weights.dtype.itemsize):
                (start + (2 * packing * self.weights.dims.pixels + row) * BLOCK).prefetch()
            return start

        if packing == 1:
            return transpose_square(k, source(line), rows, to)
        pairs, has_second = k.scratch(BLOCK * BLOCK), k.integer(2 * line + 1) < g.in_blocks
        low, high = source(2 * line), source(least(2 * line + 1, g.in_blocks - 1))
        for row in k.range(rows):
            (pairs + row * BLOCK).store(pair_lanes((low + row * BLOCK).load()))
            (pairs + row * BLOCK + BLOCK // 2).store(pair_lanes(has_second.pick((high + row * BLOCK).load(), 0.0)))
        return transpose_square(k, pairs, rows, to)
