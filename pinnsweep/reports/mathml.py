"""Sets a formula in MathML, which browsers show with no script or font of ours.

A formula becomes a row of short pieces, since a browser breaks lines between `math` elements and not within them.
"""

import itertools
import math
import re
import unicodedata

from markupsafe import Markup

from pinnsweep.problems.statement import Tree

Pieces = list[Markup]

_LONGEST_STACKED = 12  # pieces in a fraction or an exponent; a longer one is set in a line
_SUM, _PRODUCT, _ATOM = range(3)
_RELATIONS = {"lt": "<", "le": "≤", "eq": "="}
_SIDES = {1: "\N{MINUS SIGN}", 2: "+"}


def equation(left: Tree, right: Tree | None = None, is_integral: bool = False) -> Markup:
    """Without a `right` side, `left` is a residual, which equals zero."""
    if right is None:
        left, right = left[1:] if left[0] == "sub" else (left, ["number", 0.0])
    first = [Markup('<mo stretchy="false">∫</mo>'), *_set(left, _PRODUCT)] if is_integral else _set(left)
    return inline([*first, _operator("="), *_set(right)])


def inline(pieces: Pieces) -> Markup:
    return Markup("<wbr>").join(Markup("<math>{}</math>").format(piece) for piece in pieces)


def name(stem: str, along: list[str] | None = None, side: int = 0) -> Markup:
    """`nu` is set as its letter, and `k_2` or `k2` with a subscript."""
    base, index = re.fullmatch(r"(.+?)(?:_(.+)|(\d*))", stem).group(1), re.sub(r"^.+?(_|(?=\d*$))", "", stem, count=1)  # type: ignore[union-attr]
    marks = [
        *([_word(index)] if index else []),
        *([Markup("<mtext>,</mtext>")] if index and along else []),
        *map(name, along or ()),
    ]
    result = Markup("<msub>{}{}</msub>").format(_word(base), _row(marks)) if marks else _word(base)
    return Markup("<msup>{}<mtext>{}</mtext></msup>").format(result, _SIDES[side]) if side else result


def _word(text: str) -> Markup:
    size, letter = "CAPITAL" if text.istitle() else "SMALL", text.upper().replace("LAMBDA", "LAMDA")
    try:
        text = unicodedata.lookup(f"GREEK {size} LETTER {letter}") if text.isascii() and not text.isupper() else text
    except KeyError:
        if text.isdigit():
            return Markup("<mn>{}</mn>").format(text)
    return Markup('<mi mathvariant="normal">{}</mi>').format(text)


def _operator(sign: str, space: str = "0.25em") -> Markup:
    return Markup('<mo stretchy="false" lspace="{1}" rspace="{1}">{0}</mo>').format(sign, space)


def _row(pieces: Pieces) -> Markup:
    return Markup("<mrow>{}</mrow>").format(Markup().join(pieces))


def _bracketed(pieces: Pieces, ends: str = "()") -> Pieces:
    """A line breaks neither after an opening bracket nor before a closing one."""
    opened = [_operator(ends[0], "0") + pieces[0], *pieces[1:]]
    return [*opened[:-1], opened[-1] + _operator(ends[1], "0")]


def _number(value: float) -> Markup:
    def is_round(number: float) -> bool:
        return abs(float(f"{number:.4g}") - number) <= 1e-12 * number

    for power, mark in ((1, _word("pi")), (2, Markup("<msup>{}<mn>2</mn></msup>").format(_word("pi")))):
        if math.isfinite(value) and not is_round(value) and is_round(factor := value / math.pi**power):
            return mark if round(factor, 9) == 1 else _number(float(f"{factor:.4g}")) + mark
    digits, _, exponent = f"{value:.6g}".partition("e")
    scale = Markup("<msup><mn>10</mn><mn>{}</mn></msup>").format(str(int(exponent or 0)).replace("-", "\N{MINUS SIGN}"))
    plain = Markup("<mn>{}</mn>").format(digits)
    return (
        plain
        if not exponent
        else scale
        if digits == "1"
        else plain + _operator("\N{MULTIPLICATION SIGN}", "0.1em") + scale
    )


def _set(tree: Tree, least: int = _SUM) -> Pieces:
    """In brackets, unless it binds at least so tightly."""
    pieces, binding = _unbracketed(tree)
    return pieces if binding >= least else _bracketed(pieces)


def _unbracketed(tree: Tree) -> tuple[Pieces, int]:
    minus = "\N{MINUS SIGN}"
    match tree:
        case ["name", stem, along, side]:
            return [name(stem, along, side)], _ATOM
        case ["number", value] if value < 0:
            return _unbracketed(["neg", ["number", -value]])
        case ["number", value]:
            return [_number(value)], _ATOM if f"{value:.6g}".replace(".", "").isdigit() and float(
                f"{value:.6g}"
            ) == value else _PRODUCT
        case ["detach", value]:
            return _unbracketed(value)
        case ["add", first, second] | ["sub", first, second]:
            is_negative, second = _signed(second)
            is_subtracted = is_negative != (tree[0] == "sub")
            later = _set(second, _PRODUCT if is_subtracted else _SUM)
            return [*_set(first), _operator(minus if is_subtracted else "+"), *later], _SUM
        case ["neg", _] | ["mul", _, _] if _signed(tree)[0]:
            first, *others = _set(_signed(tree)[1], _PRODUCT)
            return [_operator(minus, "0") + first, *others], _SUM
        case ["neg", _]:
            return _unbracketed(_signed(tree)[1])
        case ["mul", _, _]:
            return _product(_signed(tree)[1]), _PRODUCT
        case ["div", top, bottom] if len(_set(top) + _set(bottom)) <= _LONGEST_STACKED:
            return [
                Markup('<mfrac displaystyle="true">{}{}</mfrac>').format(_row(_set(top)), _row(_set(bottom)))
            ], _PRODUCT
        case ["div", top, bottom]:
            return [*_set(top, _PRODUCT), _operator("/", "0.1em"), *_set(bottom, _ATOM)], _PRODUCT
        case ["pow", base, exponent] if len(_set(exponent)) <= _LONGEST_STACKED:
            *first, last = _set(base, _ATOM)
            return [*first, Markup("<msup>{}{}</msup>").format(_row([last]), _row(_set(exponent)))], _PRODUCT
        case ["abs", value]:
            return _bracketed(_set(value), "||"), _ATOM
        case [relation, left, right] if relation in _RELATIONS:
            return _bracketed([*_set(left), _operator(_RELATIONS[relation]), *_set(right)], "[]"), _ATOM
    function, *arguments = tree
    first, *others = _bracketed([piece for each in arguments for piece in (_operator(",", "0.1em"), *_set(each))][1:])
    return [Markup("<mtext>{}</mtext>").format(function) + first, *others], _PRODUCT


def _signed(tree: Tree) -> tuple[bool, Tree]:
    """Whether a minus sign can be taken out, and what is left."""
    match tree:
        case ["neg", inner]:
            is_negative, rest = _signed(inner)
            return not is_negative, rest
        case ["number", value]:
            return value < 0, ["number", abs(value)]
        case ["mul", first, second]:
            (one, first), (other, second) = _signed(first), _signed(second)
            return one != other, ["mul", first, second]
    return False, tree


def _product(tree: Tree) -> Pieces:
    """Numbers go first, and a factor that repeats becomes a power."""

    def factors(own: Tree) -> list[Tree]:
        return [each for part in own[1:] for each in factors(part)] if own[0] == "mul" else [own]

    number = math.prod(each[1] for each in factors(tree) if each[0] == "number")
    others = itertools.groupby(each for each in factors(tree) if each[0] != "number")
    counted = ((each, len(list(same))) for each, same in others)
    powers = [each if count == 1 else ["pow", each, ["number", count]] for each, count in counted]
    ordered = [["number", number]] * (number != 1 or not powers) + powers
    return [piece for each in ordered for piece in (Markup('<mspace width="0.17em"/>'), *_set(each, _PRODUCT))][1:]
