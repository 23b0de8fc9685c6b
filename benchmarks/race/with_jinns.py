"""jinns, by natural gradients in float64. On the strip it moves its points to where the residual is large."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.validation._validation import AbstractValidationModule

from benchmarks.race.clock import Clock, through_tanh

jax.config.update("jax_enable_x64", True)
clock = Clock()
contest, keys = clock.contest, jax.random.split(jax.random.PRNGKey(clock.seed), 3)


class Steady(jinns.loss.PDEStatio):
    def equation(self, x, u, params):
        laplacian = jinns.loss.laplacian_rev(x, u, params)[None]
        return contest.balance(u(x, params), None, laplacian) - contest.source(jnp, *x)


class Unsteady(jinns.loss.PDENonStatio):
    def equation(self, t_x, u, params):
        slopes = jax.grad(lambda at: u(at, params)[0])
        (u_t, u_x), u_xx = slopes(t_x), jax.grad(lambda at: slopes(at)[1])(t_x)[1]
        return u_t + contest.balance(u(t_x, params), lambda: u_x, u_xx)


class Readings(AbstractValidationModule):
    call_every: int = eqx.field(kw_only=True, static=True)

    def __call__(self, params):
        def read(layers):
            points = clock.points("t", "x") if contest.start else clock.points("x", "y")
            return np.bool_(clock.is_over(lambda: through_tanh(layers, points)))

        is_over = io_callback(read, jax.ShapeDtypeStruct((), bool), jax.tree.leaves(params.nn_params))
        return self, is_over, jnp.array(0.0), True


steps = [each for pair in itertools.pairwise([2, 20, 20, 20, 1]) for each in ((eqx.nn.Linear, *pair), (jax.nn.tanh,))]
kind = "PDENonStatio" if contest.start else "PDEStatio"
network, weights = jinns.nn.PINN_MLP.create(key=keys[0], eq_type=kind, eqx_list=tuple(steps[:-1]))
params = jinns.parameters.Params(nn_params=weights, eq_params={})
common = {"u": network, "boundary_condition": jinns.loss.Dirichlet(), "params": params}
if contest.start:
    moving = jinns.data.RARParameters(update_every=5, novelty_proportion=0.3, method="D", k=0.5, c=0.01)
    strip = {"dim": 1, "min_pts": (-1.0,), "max_pts": (1.0,), "tmin": 0.0, "tmax": 1.0}
    data = jinns.data.CubicMeshPDENonStatio(key=keys[1], n=2000, nb=100, ni=100, rar_parameters=moving, **strip)
    loss = jinns.loss.LossPDENonStatio(
        dynamic_loss=Unsteady(Tmax=1),
        initial_condition_fun=lambda x: contest.start(jnp, x),
        loss_weights=jinns.loss.LossWeightsPDENonStatio(dyn_loss=1.0, boundary_loss=5.0, initial_condition=5.0),
        **common,
    )
else:
    data = jinns.data.CubicMeshPDEStatio(key=keys[1], n=1000, nb=200, dim=2, min_pts=(0.0, 0.0), max_pts=(1.0, 1.0))
    evenly = jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0, boundary_loss=1.0)
    loss = jinns.loss.LossPDEStatio(dynamic_loss=Steady(), loss_weights=evenly, **common)
search = optax.scale_by_backtracking_linesearch(15, decrease_factor=0.5, increase_factor=2.0)
jinns.solve(
    n_iter=20_000,
    init_params=params,
    data=data,
    loss=loss,
    optimizer=jinns.optimizers.vanilla_ngd(gram_reg=1e-6 if contest.start else 1e-8, linesearch=search),
    validation=Readings(call_every=5 if contest.start else 2),
    verbose=False,
    key=keys[2],
)
