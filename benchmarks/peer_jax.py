"""The same training in hand-written JAX: nested jvp, vmap, jit and scan, in its fastest arrangement."""

import functools
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import psutil

from benchmarks.shapes import find, unscaled_trainer
from benchmarks.timing import seconds_per_call, with_scoring
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.losses.scoring import scorings
from pinnsweep.models.base import network_for
from pinnsweep.models.fields import PointValues
from pinnsweep.models.modules.network import ModuleNetwork
from pinnsweep.models.streams import SecondSum, close_streams

ACTIVATIONS = {"tanh": jnp.tanh, "sin": jnp.sin, "silu": jax.nn.silu}


def streams_of(net, x, streams):
    """Each order linearises the one below it, so no derivative is computed twice."""

    def up_to(order, x):
        if order == 0:
            return {streams[0]: net(x)}
        lower, tangent = jax.linearize(functools.partial(up_to, order - 1), x)
        along = functools.cache(lambda axis: tangent(jnp.zeros_like(x).at[:, axis].set(1)))
        for stream in (stream for stream in streams if sum(stream) == order):
            axis = max(np.flatnonzero(stream))
            lower[stream] = along(axis)[tuple(count - (index == axis) for index, count in enumerate(stream))]
        return lower

    return up_to(sum(streams[-1]), x)


def residuals(network, batch, parameters, data):
    def net(region, h):
        *hidden, (last, offset) = (copies[region % len(copies)] for copies in parameters["layers"])
        for weights, bias in hidden:
            h = ACTIVATIONS[network.activation](h @ weights + bias)
        return h @ last + offset

    def modified(_, x):
        def layer(name, h):
            return h @ parameters["tensors"][f"{name}.weight"] + parameters["tensors"][f"{name}.bias"]

        first, h = jnp.tanh(layer("gate.first", x)), x
        difference = jnp.tanh(layer("gate.second", x)) - first
        for number in range(len(parameters["tensors"]) // 2 - 3):
            h = first + jnp.tanh(layer(f"hidden.{number}", h)) * difference
        return layer("last", h)

    def side(region, x):
        parts = (part for each in batch.streams for part in (each.parts() if isinstance(each, SecondSum) else [each]))
        streams = streams_of(
            functools.partial(modified if "tensors" in parameters else net, region),
            x,
            close_streams(parts, network.inputs),
        )
        return [{stream: y[:, field] for stream, y in streams.items()} for field in range(network.outputs)]

    values = dict(zip([*batch.columns, *batch.constants, *batch.scalars], data["values"]))
    return batch.residuals_at(PointValues(list(map(side, batch.regions, data["x"])), parameters["unknowns"], values))


def initial_parameters(network, runs):
    weights = jnp.array([network.initial_weights(run.seed) for run in runs], jnp.float32)
    if isinstance(network, ModuleNetwork):
        return {
            "tensors": {name: weights[:, each.positions.T] for name, each in network.graph.tensors.items()},
            "unknowns": [],
        }
    by_layer = zip(*(network.matrices(weights, region) for region in range(network.regions)))
    layers = [
        [
            (each[..., :-1].swapaxes(1, 2), each[..., -1])
            for each in (copies if layer in network.unshared else copies[:1])
        ]
        for layer, copies in enumerate(by_layer)
    ]
    return {"layers": layers, "unknowns": list(weights[:, network.parameters :].T)}


def on_device(batch):
    values = {name: column[batch.draw] for name, column in {**batch.columns, **batch.constants}.items()}
    data = {
        "x": list(batch.inputs[batch.draw].transpose(1, 0, 3, 2)),
        "values": [*values.values(), *batch.scalars.values()],
    }
    return jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), data)


def time_pack(maker, runs, over_runs, budget):
    network, trained = network_for(maker.outline, runs[0].config), TrainingPoints(maker, runs).drawn()
    scored = [each.batch for each in scorings(maker, runs)]
    layers, adam = initial_parameters(network, runs), optax.adam(1e-3)
    data, exact = list(map(on_device, trained)), list(map(on_device, scored))

    def loss(layers, data):
        pairs = zip(trained, data)
        return sum(
            (residual**2).mean() for batch, each in pairs for residual in residuals(network, batch, layers, each)
        )

    def train_one(count, state, data):
        def step(_, state):
            updates, moments = adam.update(jax.grad(loss)(state[0], data), state[1])
            return optax.apply_updates(state[0], updates), moments

        return jax.lax.fori_loop(0, count, step, state)

    def score_one(layers, data):
        errors = [error for batch, each in zip(scored, data) for error in residuals(network, batch, layers, each)]
        return [((error**2).mean(), abs(error).max()) for error in errors]

    state, started = (layers, jax.vmap(adam.init)(layers)), time.perf_counter()
    train = jax.jit(lambda count, *runs: over_runs(functools.partial(train_one, count), *runs))
    score = jax.jit(functools.partial(over_runs, score_one))
    train, score = train.lower(1, state, data).compile(), score.lower(layers, exact).compile()
    compiling = time.perf_counter() - started
    step = seconds_per_call(lambda count: jax.block_until_ready(train(count, state, data)), budget)
    per_scoring = seconds_per_call(
        lambda count: [jax.block_until_ready(score(layers, exact)) for _ in range(count)], 0.1
    )
    return with_scoring(step, per_scoring) / len(runs), compiling


def together(function, *runs):
    return jax.vmap(function)(*runs)


def in_turn(function, *runs):
    return jax.lax.map(lambda run: function(*run), runs)


def rate(name, runs=None, budget=1.0):
    """Seconds per run-step, and the seconds that pass before the first step."""
    importing = time.time() - psutil.Process().create_time()
    for method in ("sin", "cos", "exp"):  # the tensor methods that the residuals call
        setattr(jax.core.Tracer, method, lambda self, method=method: getattr(jnp, method)(self))
    jax.core.Tracer.new_full = lambda self, shape, value: value
    jax.core.Tracer.where = lambda self, condition, other: jnp.where(condition, self, other)
    shape = find(name)
    formulation = shape.formulation()
    best = []
    for pack in shape.packs(formulation, runs):
        arrangements = [in_turn] if len(pack) == 1 else [in_turn, together]
        if jax.default_backend() != "cpu":
            arrangements = [together]
        best.append(
            min(time_pack(unscaled_trainer(formulation, "cpu").maker, pack, each, budget) for each in arrangements)
        )
    return {"seconds": statistics.mean(each[0] for each in best), "start": importing + sum(each[1] for each in best)}
