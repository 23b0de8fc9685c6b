"""How derivatives are spelt: a name, an underscore and some coordinates, as in `u_xt` and `u_x1x1`."""

from collections.abc import Collection, Iterable, Sequence

Orders = tuple[int, ...]  # for each coordinate

NORMAL = "n"


def spelt(name: str, stems: Iterable[str], coordinates: Sequence[str]) -> tuple[str, Orders] | None:
    """The stem and the order in each coordinate, if `name` spells a stem or one of its derivatives."""
    for stem in sorted(stems, key=len, reverse=True):
        if name == stem:
            return stem, (0,) * len(coordinates)
        if name.startswith(f"{stem}_") and (axes := _split(name[len(stem) + 1 :], coordinates)):
            return stem, tuple(map(axes.count, coordinates))
    return None


def spelling(stem: str, orders: Sequence[int], coordinates: Iterable[str], taken: Collection[str] = ()) -> str:
    """Underscores at the end tell a derivative from a declared name that is spelt alike."""
    name = f"{stem}_{''.join(axis * order for axis, order in zip(coordinates, orders))}" if any(orders) else stem
    while any(orders) and name in taken:
        name += "_"
    return name


def _split(text: str, coordinates: Sequence[str]) -> list[str] | None:
    """Longer names go first, so that `nu` is not taken for `n` and `u`."""
    if not text.strip("_"):
        return []
    for axis in sorted(coordinates, key=len, reverse=True):
        if text.startswith(axis) and (rest := _split(text[len(axis) :], coordinates)) is not None:
            return [axis, *rest]
    return None
