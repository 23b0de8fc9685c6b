"""The whole-network kernel. The activation rules and the head are generated functions, passed as arguments.

A tile is a tuple with one [features, points] block per stream. Each program serves one run, and takes every
`num_programs`-th tile of its points, so the space where it keeps activations is reused and stays in the cache.
"""

import triton
import triton.language as tl


@triton.jit
def two_to(n: tl.tensor) -> tl.tensor:
    return ((n + 8388735.0).to(tl.int32, bitcast=True) << 23).to(tl.float32, bitcast=True)  # 2**23 + 127


@triton.jit
def power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    """As C's pow, which the interpreter lacks: a negative base needs a whole exponent."""
    magnitude = tl.exp(exponent * tl.log(tl.abs(base)))
    odd = exponent - 2 * tl.floor(0.5 * exponent)
    sign = tl.where(odd == 0, 1.0, tl.where(odd == 1, -1.0, float("nan")))
    return tl.where(exponent == 0, 1.0, tl.where(base < 0, sign * magnitude, magnitude))


@triton.jit
def _keep(stash: tl.tensor, tile: tl.tuple, shape: tl.constexpr) -> None:
    feature, point = tl.arange(0, shape.padded)[:, None], tl.arange(0, shape.tile)[None, :]
    for s in tl.static_range(shape.streams):
        tl.store(stash + (s * shape.width + feature) * shape.tile + point, tile[s], feature < shape.width)


@triton.jit
def _recall(stash: tl.tensor, shape: tl.constexpr) -> tl.tuple:
    feature, point = tl.arange(0, shape.padded)[:, None], tl.arange(0, shape.tile)[None, :]
    tile = ()
    for s in tl.static_range(shape.streams):
        cells = stash + (s * shape.width + feature) * shape.tile + point
        tile += (tl.load(cells, feature < shape.width, 0.0),)
    return tile


@triton.jit
def _nudged(x: tl.tensor) -> tl.tensor:
    return tl.where(x == x, (x.to(tl.int32, bitcast=True) + 0x1000).to(tl.float32, bitcast=True), x)  # NaN stays


@triton.jit
def _dot(left: tl.tensor, right: tl.tensor, total: tl.tensor, shape: tl.constexpr) -> tl.tensor:
    if shape.precision == "tf32":  # the tensor cores cut off 13 bits, so half of the last one is added first
        left, right = _nudged(left), _nudged(right)
    return tl.dot(left, right, total, input_precision=shape.precision)


@triton.jit
def _products(matrix: tl.tensor, tile: tl.tuple, shape: tl.constexpr) -> tl.tuple:
    result = ()
    for s in tl.static_range(shape.streams):
        result += (_dot(matrix, tile[s], tl.zeros(tile[s].shape, tl.float32), shape),)
    return result


@triton.jit
def _start(offsets: tl.tensor, layer: tl.tensor) -> tl.tensor:
    return tl.load(offsets + layer) // 4 * 4  # tells the compiler that a layer is aligned


@triton.jit
def _first_layer(matrix: tl.tensor, inputs: tl.tensor, padded_points: tl.tensor, shape: tl.constexpr) -> tl.tuple:
    feature = tl.arange(0, shape.padded)[:, None]
    row, live = matrix + feature * shape.padded_inputs, feature < shape.width
    zero = tl.zeros((shape.padded, shape.tile), tl.float32)
    value = zero + tl.load(matrix + shape.width * shape.padded_inputs + feature, live, 0.0)
    for axis in tl.static_range(shape.inputs):
        value += tl.load(row + axis, live, 0.0) * tl.load(inputs + axis * padded_points)[None, :]
    z = (value,)
    for s in tl.static_range(1, shape.streams):
        if s <= shape.slopes:
            z += (zero + tl.load(row + shape.axes // 16 ** (s - 1) % 16, live, 0.0),)
        else:
            z += (zero,)
    return z


@triton.jit
def _activate(z: tl.tuple, stash: tl.tensor, ACTIVATE: tl.constexpr, shape: tl.constexpr) -> tl.tuple:
    h = ACTIVATE(z)
    if shape.training:
        if shape.keeps_inputs:
            _keep(stash, z, shape)
        else:
            _keep(stash, h, shape)
    return h


@triton.jit
def _outputs_of(
    kept: tl.tuple, layer: tl.tensor, ACTIVATE: tl.constexpr, ACTIVATE_FIRST: tl.constexpr, shape: tl.constexpr
) -> tl.tuple:
    h = ACTIVATE(kept) if shape.keeps_inputs else kept
    if shape.fourier:  # noqa: SIM102 (one is decided at compile time, the other at run time)
        if layer == 0:
            h = ACTIVATE_FIRST(kept)
    return h


@triton.jit
def _pulled(
    kept: tl.tuple, g: tl.tuple, layer: tl.tensor, PULL: tl.constexpr, PULL_FIRST: tl.constexpr, shape: tl.constexpr
) -> tl.tuple:
    d = PULL(kept, g)
    if shape.fourier:  # noqa: SIM102
        if layer == 0:
            d = PULL_FIRST(kept, g)
    return d


@triton.jit
def _forward(
    weights: tl.tensor,
    offsets: tl.tensor,
    inputs: tl.tensor,
    padded_points: tl.tensor,
    stash: tl.tensor,
    layers: tl.tensor,
    ACTIVATE: tl.constexpr,
    ACTIVATE_FIRST: tl.constexpr,
    shape: tl.constexpr,
) -> tl.tuple:
    """Returns a [points] vector per field and stream."""
    feature = tl.arange(0, shape.padded)
    live = feature < shape.width
    cells = feature[:, None] * shape.stride + feature[None, :]
    square = live[:, None] & (feature < shape.stride)[None, :]
    z = _first_layer(weights + tl.load(offsets), inputs, padded_points, shape)
    if shape.fourier:
        h = ACTIVATE_FIRST(z)
        if shape.training:
            _keep(stash, z, shape)
    else:
        h = _activate(z, stash, ACTIVATE, shape)
    layer = 1
    while layer < layers:
        matrix = weights + _start(offsets, layer)
        z = _products(tl.load(matrix + cells, square, 0.0), h, shape)
        biased = (z[0] + tl.load(matrix + shape.width * shape.stride + feature, live, 0.0)[:, None],)
        for s in tl.static_range(1, shape.streams):
            biased += (z[s],)
        h = _activate(biased, stash + layer * shape.kept, ACTIVATE, shape)
        layer += 1
    outputs = ()
    for field in tl.static_range(shape.outputs):
        last = weights + _start(offsets, layers)
        column = tl.load(last + field * shape.stride + feature, live, 0.0)[:, None]
        outputs += (tl.sum(column * h[0], 0) + tl.load(last + shape.outputs * shape.stride + field),)
        for s in tl.static_range(1, shape.streams):
            outputs += (tl.sum(column * h[s], 0),)
    return outputs


@triton.jit
def _backward(
    weights: tl.tensor,
    gradient: tl.tensor,
    offsets: tl.tensor,
    inputs: tl.tensor,
    padded_points: tl.tensor,
    stash: tl.tensor,
    layers: tl.tensor,
    cotangents: tl.tuple,
    ACTIVATE: tl.constexpr,
    PULL: tl.constexpr,
    ACTIVATE_FIRST: tl.constexpr,
    PULL_FIRST: tl.constexpr,
    shape: tl.constexpr,
) -> None:
    feature = tl.arange(0, shape.padded)
    live = feature < shape.width
    cells = feature[:, None] * shape.stride + feature[None, :]
    square = live[:, None] & (feature < shape.stride)[None, :]
    kept = _recall(stash + (layers - 1) * shape.kept, shape)
    h = _outputs_of(kept, layers - 1, ACTIVATE, ACTIVATE_FIRST, shape)
    last = _start(offsets, layers)
    g = ()
    for s in tl.static_range(shape.streams):
        total = tl.zeros((shape.padded, shape.tile), tl.float32)
        for field in tl.static_range(shape.outputs):
            column = tl.load(weights + last + field * shape.stride + feature, live, 0.0)
            total += column[:, None] * cotangents[field * shape.streams + s][None, :]
        g += (total,)
    for field in tl.static_range(shape.outputs):
        total = tl.zeros((shape.padded, shape.tile), tl.float32)
        for s in tl.static_range(shape.streams):
            total += h[s] * cotangents[field * shape.streams + s][None, :]
        tl.atomic_add(gradient + last + field * shape.stride + feature, tl.sum(total, 1), live, sem="relaxed")
        bias = gradient + last + shape.outputs * shape.stride + field
        tl.atomic_add(bias, tl.sum(cotangents[field * shape.streams], 0), sem="relaxed")
    d = _pulled(kept, g, layers - 1, PULL, PULL_FIRST, shape)
    layer = layers - 1
    while layer > 0:
        start = _start(offsets, layer)
        before = _recall(stash + (layer - 1) * shape.kept, shape)
        incoming = _outputs_of(before, layer - 1, ACTIVATE, ACTIVATE_FIRST, shape)
        outer = tl.zeros((shape.padded, shape.padded), tl.float32)
        for s in tl.static_range(shape.streams):
            outer = _dot(d[s], tl.trans(incoming[s]), outer, shape)
        tl.atomic_add(gradient + start + cells, outer, square, sem="relaxed")
        tl.atomic_add(gradient + start + shape.width * shape.stride + feature, tl.sum(d[0], 1), live, sem="relaxed")
        transposed = tl.trans(tl.load(weights + start + cells, square, 0.0))
        d = _pulled(before, _products(transposed, d, shape), layer - 1, PULL, PULL_FIRST, shape)
        layer -= 1
    first = gradient + tl.load(offsets) + feature * shape.padded_inputs
    tl.atomic_add(
        gradient + tl.load(offsets) + shape.width * shape.padded_inputs + feature, tl.sum(d[0], 1), live, sem="relaxed"
    )
    for axis in tl.static_range(shape.inputs):
        coordinate = tl.load(inputs + axis * padded_points)[None, :]
        tl.atomic_add(first + axis, tl.sum(d[0] * coordinate, 1), live, sem="relaxed")
    for s in tl.static_range(1, shape.slopes + 1):
        tl.atomic_add(first + shape.axes // 16 ** (s - 1) % 16, tl.sum(d[s], 1), live, sem="relaxed")


@triton.jit(do_not_specialize=["layers", "tiles", "size", "pitch"])
def visit_tiles(
    all_weights: tl.tensor,
    result: tl.tensor,
    all_columns: tl.tensor,
    all_scalars: tl.tensor,
    draws: tl.tensor,
    offsets: tl.tensor,
    all_stashes: tl.tensor,
    layers: tl.tensor,
    tiles: tl.tensor,
    size: tl.tensor,
    pitch: tl.tensor,
    ACTIVATE: tl.constexpr,
    PULL: tl.constexpr,
    ACTIVATE_FIRST: tl.constexpr,
    PULL_FIRST: tl.constexpr,
    HEAD: tl.constexpr,
    shape: tl.constexpr,
) -> None:
    """Add the batch's gradient to `result` if training; otherwise write its residuals there."""
    size, pitch = size // 4 * 4, pitch // 4 * 4  # as in _start
    run, padded_points = tl.program_id(0).to(tl.int64), tiles * shape.tile
    weights, scalars = all_weights + run * size, all_scalars + run * shape.scalars
    unknowns = size - (shape.unknowns + 3) // 4 * 4
    stashes = all_stashes + (run * tl.num_programs(1) + tl.program_id(1)) * shape.sides * layers * shape.kept
    tile = tl.program_id(1)
    while tile < tiles:
        point = tile * shape.tile + tl.arange(0, shape.tile)
        columns = all_columns + tl.load(draws + run) * shape.columns * padded_points + point
        outputs = ()
        for side in tl.static_range(shape.sides):
            outputs += _forward(
                weights, offsets + side * (layers + 1), columns + side * shape.inputs * padded_points,
                padded_points, stashes + side * layers * shape.kept, layers, ACTIVATE, ACTIVATE_FIRST, shape,
            )  # fmt: skip
        values = HEAD(outputs, columns, padded_points, scalars, weights + unknowns)
        if shape.training:
            tl.debug_barrier()  # other threads may read what this one has kept
            count: tl.constexpr = shape.outputs * shape.streams
            for side in tl.static_range(shape.sides):
                cotangents = ()
                for index in tl.static_range(count):
                    cotangents += (values[side * count + index],)
                _backward(
                    weights, result + run * pitch, offsets + side * (layers + 1),
                    columns + side * shape.inputs * padded_points, padded_points,
                    stashes + side * layers * shape.kept, layers, cotangents, ACTIVATE, PULL,
                    ACTIVATE_FIRST, PULL_FIRST, shape,
                )  # fmt: skip
            for index in tl.static_range(shape.unknowns):
                total = tl.sum(values[shape.sides * count + index], 0)
                tl.atomic_add(result + run * pitch + unknowns + index, total, sem="relaxed")
            tl.debug_barrier()
        else:
            for index in tl.static_range(shape.residuals):
                tl.store(result + run * pitch + index * padded_points + point, values[index])
        tile += tl.num_programs(1)
