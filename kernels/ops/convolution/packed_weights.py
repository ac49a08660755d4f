"""Weights as a micro-kernel wants them: in its words, and with inputs and outputs exchanged for the data gradient."""

from dataclasses import dataclass

from ...codegen.access import Epilogue, Task
from ...codegen.bands import portion
from ...codegen.dsl import Index, Pointer, Vec, least, unravel
from ...codegen.kernel import Kernel
from ...codegen.window import PlaneWindow
from ...gemm import choice
from ...gemm.microkernel import MicroKernel, Strip
from ...gemm.packing import column_words, row_words, store_planes, transpose_square
from ...ir.expr import Expr
from ...ir.layout import BLOCK, Dims, ceil_div
from ...ir.tensor import FLOAT, Tensor
from ...plan.builder import Builder
from .geometry import Geometry


def transposed(p: Builder, matrix: Expr) -> Expr:
    """A matrix of whole blocks both ways, with its pixels as channels and its channels as pixels."""
    geometry = Geometry(1, 1, matrix.dims.h, matrix.dims.c, PlaneWindow.pointwise(Dims())).reversed()
    return p.run(PackedWeights(p.store(matrix, FLOAT), geometry, choice.float32(p.machine.target)), FLOAT)


@dataclass(frozen=True)
class PackedWeights(Kernel):
    """From the forward pass's [K/16][tap][C][16] to [outputs/16][plane][tap][words of inputs][16] of `geometry`.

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
        return self.geometry.weight_dims._replace(h=self.micro.planes * self.geometry.window.taps * self.words)

    @property
    def tasks(self) -> int:
        return self.dims.n * self.dims.blocks

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        (image, block), planes = unravel(task, self.dims.blocks), self.micro.planes
        squares = Strip(k.scratch(planes * BLOCK * BLOCK), BLOCK * BLOCK)
        with out.block(block, 0) as put:
            for tap in k.range(self.geometry.window.taps):
                for line in k.range(ceil_div(self.words, BLOCK)):
                    self.pack_square(k, image, block, tap, line, squares)
                    first, count = portion(line, BLOCK, self.words)
                    for plane in k.range(planes):
                        for i in k.range(count):
                            place = (plane * self.geometry.window.taps + tap) * self.words + first + i
                            put(image, place, (squares.start + (plane * BLOCK + i) * BLOCK).load())

    def pack_square(self, k: Task, image: Index, block: Index, tap: Index, line: Index, to: Strip) -> None:
        """Sixteen words of one tap, for one block of outputs, in planes that lie `to.pitch` apart."""
        (self._transposed if self.geometry.backward else self._paired)(k, image, block, tap, line, to)

    def _paired(self, k: Task, image: Index, block: Index, tap: Index, line: Index, to: Strip) -> None:
        inputs = self.geometry.inputs
        rows = k.address(self.weights, image, block, tap * inputs)

        def row(channel: Index) -> Vec:
            (rows + (channel + 4 * BLOCK) * BLOCK).prefetch()
            if inputs % (2 * BLOCK) == 0:
                return (rows + channel * BLOCK).load()
            return (k.integer(channel) < inputs).pick((rows + least(channel, inputs - 1) * BLOCK).load(), 0.0)

        for word in k.range(BLOCK):
            channel = 2 * (line * BLOCK + word)
            store_planes(to.start + word * BLOCK, to.pitch, column_words(self.micro, [row(channel), row(channel + 1)]))

    def _transposed(self, k: Task, image: Index, block: Index, tap: Index, line: Index, to: Strip) -> None:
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
            return transpose_square(k, source(line), rows, to.start)
        pairs, has_second = k.scratch(self.micro.planes * BLOCK * BLOCK), k.integer(2 * line + 1) < g.in_blocks
        low, high = source(2 * line), source(least(2 * line + 1, g.in_blocks - 1))
        for row in k.range(rows):
            halves = (low + row * BLOCK).load(), has_second.pick((high + row * BLOCK).load(), 0.0)
            store_planes(pairs + row * BLOCK, BLOCK * BLOCK, row_words(self.micro, halves))
        for plane in k.range(self.micro.planes):
            transpose_square(k, pairs + plane * BLOCK * BLOCK, rows, to.start + plane * to.pitch)
        return None
