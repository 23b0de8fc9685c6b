"""SciPy's minimisers as finishes."""

from typing import Any, ClassVar

import numpy as np

from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.optimisers.base import Finish, Iterates, Workload


class _ScipyFinish(Finish):
    method: ClassVar[str]
    options: ClassVar[dict[str, Any]]

    def iterate(self, loss: LeastSquares, weights: np.ndarray) -> Iterates:
        """SciPy drives its own loop, so it runs in a greenlet that hands over each iterate."""
        import greenlet
        from scipy.optimize import minimize

        start, caller = loss.value(weights), greenlet.getcurrent()
        if not 0 < start < np.inf:
            return

        def optimise() -> None:
            # Its first step and its tolerances suit a loss of about one.
            minimize(
                lambda x: min(loss.value(x) / start, 1e30),
                weights,
                method=self.method,
                jac=lambda x: np.nan_to_num(loss.gradient(x) / start),
                callback=lambda x: caller.switch(x.copy()) and None,
                options={"maxiter": 2**30, **self.options},
            )

        worker = greenlet.greenlet(optimise)
        while (iterate := worker.switch()) is not None:
            yield iterate, loss.value(iterate)


class Lbfgs(_ScipyFinish):
    """BFGS from the last 50 steps alone, so that its memory grows only in proportion to the parameters."""

    method = "L-BFGS-B"
    options: ClassVar = {"maxfun": 2**30, "maxcor": 50, "ftol": 0, "gtol": 0}

    @staticmethod
    def flops(work: Workload) -> float:
        return 4 * work.gradient_flops

    @staticmethod
    def numbers(work: Workload) -> float:
        return 140 * work.size


class Slsqp(_ScipyFinish):
    """Sequential quadratic programming on a dense BFGS matrix."""

    method, most_parameters = "SLSQP", 2_000
    options: ClassVar = {"ftol": 1e-16}

    @staticmethod
    def flops(work: Workload) -> float:
        return 4 * work.gradient_flops + 200 * work.size**2

    @staticmethod
    def numbers(work: Workload) -> float:
        return 12 * work.size**2
