"""Scimba, by natural gradients with Armijo's line search. On the square it keeps its points."""

import functools

import jax
import jax.numpy as jnp
from scimba_jax.domains.meshless_domains.domains_1d import Segment1D
from scimba_jax.domains.meshless_domains.domains_2d import Square2D
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import ApproximationSpace
from scimba_jax.nonlinear_approximation.integration.monte_carlo import DomainSampler, TensorizedSampler
from scimba_jax.nonlinear_approximation.integration.monte_carlo_time import UniformTimeSampler
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.elliptic_pde.laplacians import LaplacianDirichletND, LaplacianResidual
from scimba_jax.physical_models.temporal_pde.viscous_burgers import ViscousBurgers1D, ViscousBurgers1DResidual

from benchmarks.race.clock import Clock

clock = Clock()
contest, key = clock.contest, jax.random.PRNGKey(clock.seed)


class Steady(LaplacianResidual):
    def construct_residual(self, u):
        return contest.balance(u, None, u.laplacian("x"))


class Unsteady(ViscousBurgers1DResidual):
    def construct_residual(self, u):
        return u.d_t() + contest.balance(u, lambda: u.gradient("x"), u.laplacian("x"))


def zero(*_):
    return jnp.zeros(1)


# Its own models bring the conditions, and the contest's equation takes the place of theirs.
if contest.start:
    line, times, kind = Segment1D((-1.0, 1.0), is_main_domain=True), (0.0, 1.0), "t_x"
    model = ViscousBurgers1D(line, times, f_bc_rhs=zero, f_ic_rhs=functools.partial(contest.start, jnp))
    model.physical_residuals[line.get_label()] = Unsteady(line, times)
    sampler = TensorizedSampler([UniformTimeSampler(times), DomainSampler(line)], model_type=kind)
    axes, counts, weight, damping = ("t", "x"), (2000, 100, 100), 10.0, 1e-6
else:
    square, kind = Square2D([(0.0, 1.0), (0.0, 1.0)], is_main_domain=True), "x"
    model = LaplacianDirichletND(square, f_bc_rhs=zero)
    model.physical_residuals[square.get_label()] = Steady(square, lambda x: contest.source(jnp, x[:1], x[1:]))
    sampler = TensorizedSampler([DomainSampler(square)], model_type=kind, bc=True)
    axes, counts, weight, damping = ("x", "y"), (1000, 200, 100), 40.0, 1e-8
network = MLP(in_size=2, out_size=1, hidden_sizes=[20] * 3, key=key)
space = ApproximationSpace({"x": 1 if contest.start else 2}, [(network, "scalar", None)], model_type=kind)
weights = {name: [weight if position else 1.0] for position, name in enumerate(model.physical_residuals)}
options = {"linesearch": "armijo", "nb_max_steps": 20, "matrix_regularization": damping}
projector = Projector(model, space, sampler, optimizer="ENG", weights=weights, **options)
predict, resamples = jax.jit(lambda own: jax.vmap(own)(clock.points(*axes))), bool(contest.start)
while True:
    onward, projector = projector.project(key, space, 5, *counts, verbose=True, resample=resamples)
    projector.losses = projector.losses.set_initial_losses_history(0)  # or the next call would be compiled anew
    key, space = onward if resamples else key, jax.block_until_ready(projector.space)
    if clock.is_over(functools.partial(predict, space.models[0])):
        break
