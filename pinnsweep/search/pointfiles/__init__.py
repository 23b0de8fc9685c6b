"""Tables of points, as people and their programs save them."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinnsweep.geometry.base import Interval
from pinnsweep.problems.evidence import Samples


def read_samples(source: Any, domain: Mapping[str, Interval], quantities: Sequence[str] = ()) -> Samples:
    """From a file, or from a DataFrame or dict of columns. Columns of other names are ignored.

    If `quantities` are given, at least one of them must have values.
    """
    from pinnsweep.search.pointfiles.samples import samples_of  # pandas is slow to load

    return samples_of(source, domain, quantities)
