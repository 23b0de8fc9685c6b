"""The binary genetic algorithm of the TPINN paper's second appendix. It knows nothing of networks."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class GeneticAlgorithm:
    """An individual is a row of bits: `bits` of them for each parameter, the most significant first."""

    bits: int = 7
    population: int = 60
    crossover: float = 0.6
    mutation: float = 0.01
    generations: int = 3

    def evolve(self, parameters: int, random: np.random.Generator) -> Generator[np.ndarray, np.ndarray, None]:
        """Yields a random population and then each generation, as fractions of the parameters' ranges.

        It is sent their misfits in return. The estimate is the fittest individual of any generation.
        """
        individuals = random.random((self.population, parameters * self.bits)) < 0.5
        for _ in range(self.generations):
            misfits = yield self.decode(individuals)
            individuals = self.mutate(self.cross(self.reproduce(individuals, fitness(misfits), random), random), random)
        yield self.decode(individuals)

    def decode(self, individuals: np.ndarray) -> np.ndarray:
        return (
            individuals.reshape(len(individuals), -1, self.bits) @ 2 ** np.arange(self.bits)[::-1] / (2**self.bits - 1)
        )

    def reproduce(self, individuals: np.ndarray, fitnesses: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The roulette wheel. The pool comes out in random order, so that neighbours make random pairs."""
        chances = fitnesses / fitnesses.sum() if fitnesses.any() else None
        return individuals[random.choice(len(individuals), len(individuals), p=chances)]

    def cross(self, pool: np.ndarray, random: np.random.Generator) -> np.ndarray:
        pairs, length, children = len(pool) // 2, pool.shape[1], pool.copy()
        sites = np.where(random.random(pairs) < self.crossover, random.integers(1, max(2, length), pairs), length)
        swapped, first, second = np.arange(length) >= sites[:, None], pool[0 : 2 * pairs : 2], pool[1::2]
        children[0 : 2 * pairs : 2], children[1::2] = np.where(swapped, second, first), np.where(swapped, first, second)
        return children

    def mutate(self, individuals: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return individuals ^ (random.random(individuals.shape) < self.mutation)


def fitness(misfits: np.ndarray) -> np.ndarray:
    """An individual whose forward model was lost has none."""
    return np.nan_to_num(1 / (1 + misfits))
