"""Vector exp, log, sin, erf and the like. LLVM's own become library calls, one lane at a time."""

import math
from collections.abc import Sequence

from .dsl import F32, F64, I16, I32, Int, Vec

# ln 2 in two parts: the first has few bits, so that its product with an exponent is exact.
LN2_HIGH = 355 / 512
LN2_LOW = math.log(2) - LN2_HIGH
SMALLEST_NORMAL = 2.0**-126

# Minimax fits for t from 0 to _TAIL_END, of the fourth roots of Q(t) and of (Q(t) + t Q'(t)) / (_GELU_DIP - t), where Q
# is the tail of the normal distribution. Those roots fall so gently that no exp or division is needed. In float32,
# what is computed from them errs by less than 5e-7.
_TAIL_END, _GELU_DIP = 5.7, 0.7517915
_TAIL: tuple[float, ...] = (0.8408965, -0.1677366, -0.050180834, 4.608948e-3, 3.8424341e-3)
_TAIL += (-6.363832e-5, -2.980792e-4, 5.6849847e-5, -3.2958642e-6)
_SLOPE: tuple[float, ...] = (0.9030633, -0.059965756, -0.08577146, -2.6467694e-3, 6.610564e-3)
_SLOPE += (3.0836576e-4, -5.160425e-4, 8.4747844e-5, -4.467091e-6)


def _polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    value = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value


def floor(x: Vec) -> Vec:
    whole, exact = x.to_int().to_float(x.element), 2.0 ** (23 if x.element == F32 else 31)
    rounded = (whole > x).pick(whole - 1.0, whole)
    return ((x < exact) & (x > -exact)).pick(rounded, x)


def rsqrt(x: Vec) -> Vec:
    """AVX-512's estimate has 14 bits, which one step of Newton's method doubles. For 0 and infinity it is exact."""
    k = x.k
    if x.element != F32 or not k.target.has("avx512f"):
        return x.like(1.0) / x.sqrt()
    guess = Vec(k, k.call("llvm.x86.avx512.rsqrt14.ps.512", x.ir.type, x, x, Int(k, I16(-1))))
    error = x.like(1.0) - x * guess * guess
    return (error < 0.5).pick(guess + guess * 0.5 * error, guess)


def exp(x: Vec) -> Vec:
    """exp(x) = 2^n exp(r), with |r| <= ln 2 / 2, where eight terms of the series suffice."""
    x = (x > 89.0).pick(x.like(89.0), x)
    x = (x < -104.0).pick(x.like(-104.0), x)
    shifted = x * (1 / math.log(2)) + 1.5 * 2**23  # the addition rounds n into the low bits
    n, biased = shifted - 1.5 * 2**23, (shifted.bits() + 254) & 0x1FF
    r = x - n * LN2_HIGH - n * LN2_LOW
    series, k = _polynomial(r, [1 / math.factorial(i) for i in range(8)]), x.k
    if k.target.has("avx512f"):
        everywhere, current_rounding = Int(k, I16(-1)), Int(k, I32(4))
        return Vec(
            k, k.call("llvm.x86.avx512.mask.scalef.ps.512", x.ir.type, series, n, x, everywhere, current_rounding)
        )
    half = biased >> 1  # 2^n as two factors, each a normal number
    return series * (half << 23).float_bits() * ((biased - half) << 23).float_bits()


def log(x: Vec) -> Vec:
    """log(2^n m) = n ln 2 + 2 atanh(s), with m near 1 and s = (m - 1) / (m + 1)."""
    root_half = 0x3F3504F3
    moved = x.bits() + (0x3F800000 - root_half)
    n, m = ((moved >> 23) - 127).to_float(), ((moved & 0x7FFFFF) + root_half).float_bits()
    s = (m - 1.0) / (m + 1.0)
    value = n * LN2_HIGH + (n * LN2_LOW + s * _polynomial(s * s, [2 / i for i in (1, 3, 5, 7, 9)]))
    tiny = (x < 0.0).pick(x.like(math.nan), -math.inf)
    return (x < SMALLEST_NORMAL).pick(tiny, (x < math.inf).pick(value, x))


def tanh(x: Vec) -> Vec:
    """1 - 2 / (exp(2x) + 1), which cancels near zero: there, the series."""
    square = x * x
    series = x * _polynomial(square, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925])
    return (square < 0.1).pick(series, x.like(1.0) - x.like(2.0) / (exp(x + x) + 1.0))


def sin(x: Vec, half_turns: float = 0.0) -> Vec:
    """sin(x + pi * half_turns). Whole half turns are taken out in float64, which keeps all digits up to 1e8."""
    angle, rounder = x.resized(F64) * (1 / math.pi) + half_turns, 1.5 * 2**52
    whole = angle + rounder - rounder
    rest = ((angle - whole) * math.pi).resized(F32)
    value = rest * _polynomial(rest * rest, [(-1) ** i / math.factorial(2 * i + 1) for i in range(7)])
    return (whole * 0.5 + rounder - rounder).equals(whole * 0.5).pick(value, value * -1.0)


def _magnitude(x: Vec) -> Vec:
    return (x.bits() & 0x7FFFFFFF).float_bits()


def _fourth_power(t: Vec, coefficients: Sequence[float]) -> Vec:
    root = _polynomial(t, coefficients)
    square = root * root
    return square * square


def erf(x: Vec) -> Vec:
    """1 - 2 Q(x sqrt 2), which cancels near zero: there, the series."""
    t, square = _magnitude(x) * math.sqrt(2), x * x
    size = (t > _TAIL_END).pick(x.like(1.0), x.like(1.0) - _fourth_power(t, _TAIL) * 2.0)
    terms = [2 / math.sqrt(math.pi) * (-1) ** i / (math.factorial(i) * (2 * i + 1)) for i in range(6)]
    return (square < 0.25).pick(x * _polynomial(square, terms), (x < 0.0).pick(size * -1.0, size))


def gelu(x: Vec) -> Vec:
    """max(x, 0) - |x| Q(|x|)."""
    t, positive = _magnitude(x), (x < 0.0).pick(x.like(0.0), x)
    return (t < _TAIL_END).pick(positive - t * _fourth_power(t, _TAIL), positive)


def gelu_slope(x: Vec) -> Vec:
    """The slopes at x and at -x add up to 1."""
    t = _magnitude(x)
    left = (t > _TAIL_END).pick(x.like(0.0), (x.like(_GELU_DIP) - t) * _fourth_power(t, _SLOPE))
    return (x < 0.0).pick(left, x.like(1.0) - left)
