"""Exporting element-wise layers: as the matching ONNX operator, or else from the layer's formula."""

import numpy as np
from onnx import TensorProto, helper

from ....kernels.ir.expr import Expr
from ....kernels.ir.tensor import BOOL
from ....layers.activations.smooth import GELU
from ....layers.arithmetic.scale import Scale
from ....layers.elementwise import Broadcasting, Elementwise
from ....proto import caffe_pb2 as pb
from .writer import TRANSLATIONS, GraphWriter, Operand, translates

_ARITHMETIC = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "positive": "Identity", "float64": "Identity"}
_ARITHMETIC |= {name: name.title() for name in ("add", "sqrt", "floor", "exp", "log", "tanh", "sin", "cos", "erf")}
_COMPARISONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}

TRANSLATIONS.update(
    AbsVal=lambda w, _: w.op("Abs", w.x),
    BNLL=lambda w, _: w.op("Softplus", w.x),
    Ceil=lambda w, _: w.op("Ceil", w.x),
    Clip=lambda w, node: w.op("Clip", w.x, node.low, node.high),
    ELU=lambda w, node: w.op("Elu", w.x, alpha=node.alpha),
    HSigmoid=lambda w, _: w.op("HardSigmoid", w.x, alpha=1 / 6, beta=0.5),
    Maximum=lambda w, _: w.op("Max", *w.bottoms),
    Minimum=lambda w, _: w.op("Min", *w.bottoms),
    Mish=lambda w, _: w.op("Mul", w.x, w.op("Tanh", w.op("Softplus", w.x))),
    Pow=lambda w, _: w.op("Pow", *w.bottoms),
    PReLU=lambda w, node: w.op("PRelu", *_aligned(w, node)),
    ReLU=lambda w, node: w.op("LeakyRelu", w.x, alpha=slope) if (slope := node.negative_slope) else w.op("Relu", w.x),
    ReLU6=lambda w, _: w.op("Clip", w.x, 0, 6),
    Sigmoid=lambda w, _: w.op("Sigmoid", w.x),
    Swish=lambda w, node: w.op("Mul", w.x, w.op("Sigmoid", w.x if node.beta == 1 else w.op("Mul", w.x, node.beta))),
)


@translates("GELU")
def _gelu(w: GraphWriter, node: GELU) -> str:
    """Export a GELU in the parts that runtimes recognise. ONNX has an operator for it only since opset 20."""
    if node.approximate == pb.GELUParameter.TANH:
        cubic = w.op("Add", w.x, w.op("Mul", w.op("Pow", w.x, 3), 0.044715))
        odd = w.op("Tanh", w.op("Mul", cubic, np.sqrt(2 / np.pi)))
    else:
        odd = w.op("Erf", w.op("Div", w.x, np.sqrt(2)))
    return w.op("Mul", w.op("Mul", w.x, w.op("Add", odd, 1)), 0.5)


@translates("Scale")
def _scale(w: GraphWriter, node: Scale) -> str:
    """Export a Scale, merged into the BatchNormalization before it if there is one."""
    bottom, *others = w.step.bottoms
    if others or bottom not in w.affines or node.small_axes([bottom.shape]) != range(1, 2):
        return by_formula(w, node)
    w.constants.update(zip(w.affines[bottom], w.parameters, strict=False))
    return w.x


def by_formula(w: GraphWriter, node: Elementwise) -> str:
    formula = node.formula([Expr("tensor", data=name) for name in w.named(_aligned(w, node))])
    names: dict[Expr, str] = {}
    truths: set[Expr] = set()

    def number(part: Expr) -> str:
        return w.op("Cast", names[part], to=TensorProto.FLOAT) if part in truths else names[part]

    def truth(part: Expr) -> str:
        return names[part] if part in truths else w.op("Cast", names[part], to=TensorProto.BOOL)

    for part in formula.nodes():
        if part.op in ("tensor", "constant"):
            names[part] = part.data if part.op == "tensor" else w.constant(part.data)
        elif part.op in _ARITHMETIC:
            names[part] = w.op(_ARITHMETIC[part.op], *map(number, part.args))
        elif part.op == "where":
            names[part] = w.op("Where", truth(part.args[0]), *map(number, part.args[1:]))
        elif part.op == "cast" and part.data != BOOL:
            stored = w.op("Cast", number(part.args[0]), to=helper.np_dtype_to_tensor_dtype(part.data))
            names[part] = w.op("Cast", stored, to=TensorProto.FLOAT)
        else:
            truths.add(part)
            if part.op in _COMPARISONS:
                names[part] = w.op(_COMPARISONS[part.op], *map(number, part.args))
            elif part.op in ("logical_and", "cast"):
                names[part] = w.op("And", *map(truth, part.args)) if part.args[1:] else truth(part.args[0])
            else:
                raise w.refuse(f'the operation "{part.op}"')
    if any(part.op == "tensor" for part in formula.nodes()):
        return number(formula)
    return w.op("Expand", number(formula), w.op("Shape", w.x))


def _aligned(w: GraphWriter, node: Elementwise) -> list[Operand]:
    """The bottoms and the parameters, in shapes that broadcast as NumPy's do."""
    if not isinstance(node, Broadcasting):
        return [*w.bottoms, *w.parameters]
    axes = node.small_axes([bottom.shape for bottom in w.step.bottoms])
    small = (*w.after[axes.start : axes.stop], *[1] * len(w.after[axes.stop :])) if axes else ()
    extents = [w.extents[bottom] for bottom in w.step.bottoms]
    bottoms = [x if own == w.after else w.reshape(x, own, small) for x, own in zip(w.bottoms, extents, strict=True)]
    return [*bottoms, *(np.reshape(parameter, w.fixed(small)) for parameter in w.parameters)]
