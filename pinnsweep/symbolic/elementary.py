"""tanh, sin and cos as branch-free arithmetic: the C library's versions do not vectorise."""

import math
from collections.abc import Sequence

import numpy as np

from pinnsweep.symbolic.expression import Expr, lift, primitive
from pinnsweep.symbolic.program import Program

# Taylor terms that bring the truncation error below the rounding error, by bytes per number.
_EXPM1_TERMS = {4: 7, 8: 13}
_SINE_TERMS = {4: 6, 8: 11}
_PI_LEADING = 3.140625  # so short that its multiples are exact
_PI_REST = 9.67653589793238462643e-4


def vectorisable(program: Program, dtype: np.dtype) -> Program:
    size = dtype.itemsize
    return program.rewritten(
        {
            "tanh": lambda x: _tanh(x, _EXPM1_TERMS[size]),
            "sin": lambda x: _sine(x, 0.0, _SINE_TERMS[size]),
            "cos": lambda x: _sine(x, 0.5, _SINE_TERMS[size]),
            "detach": lambda x: x,
        }
    )


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = lift(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _tanh(x: Expr, terms: int) -> Expr:
    """Through expm1(2x), which keeps the relative error small near zero."""
    x = x.clamp(-20.0, 20.0)
    octaves = (x * (2 / math.log(2)) + 0.5).floor()
    rest = x - octaves * (math.log(2) / 2)
    scale = primitive("two_to", octaves)
    series = rest * _polynomial(rest, [2**k / math.factorial(k) for k in range(1, terms + 1)])
    expm1 = scale * series + (scale - 1)
    return expm1 / (expm1 + 2)


def _sine(x: Expr, phase: float, terms: int) -> Expr:
    """sin(x + phase * pi)."""
    half_turns = (x * (1 / math.pi) + (phase + 0.5)).floor()
    shift = half_turns - phase
    rest = x - shift * _PI_LEADING - shift * _PI_REST
    sign = 1 - 2 * half_turns + 4 * (0.5 * half_turns).floor()
    coefficients = [(-1) ** k / math.factorial(2 * k + 1) for k in range(terms)]
    return sign * rest * _polynomial(rest * rest, coefficients)
