"""Put cells into pooled droplets, which also catch loose molecules and sometimes a second cell."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray

# Droplets differ in how much soup they hold, whatever the size of their cell.
_VOLUME_SD = 0.3


@dataclass(frozen=True)
class Droplets:
    """One droplet per cell. All genes share its volume of soup and its second cell."""

    pools: IntArray
    ladles: FloatArray  # each droplet's soup, as a share of all molecules in its pool's cells
    hosts: IntArray  # the droplets with two cells
    guests: IntArray  # their second cells

    @classmethod
    def draw(
        cls,
        pools: IntArray,
        soup: float | FloatArray,
        doublets: float | FloatArray,
        rng: np.random.Generator,
    ) -> "Droplets":
        """Take each cell's pool, soup's share of molecules, and doublets' share of droplets.

        Either share may be given for each pool.
        """
        sizes = np.bincount(pools)
        soups, rates = (np.broadcast_to(each, sizes.shape)[pools] for each in (soup, doublets))
        volumes = rng.lognormal(-(_VOLUME_SD**2) / 2, _VOLUME_SD, len(pools))
        hosts = np.flatnonzero(rng.random(len(pools)) < rates)
        places = (np.cumsum(sizes) - sizes)[pools[hosts]] + rng.integers(sizes[pools[hosts]])
        ladles = soups / (1 - soups) * (1 + rates) * volumes / sizes[pools]
        return cls(pools, ladles, hosts, np.argsort(pools, kind="stable")[places])

    def fill(self, molecules: IntArray, rng: np.random.Generator) -> IntArray:
        """Return the droplets' molecules of one kind, given those of the cells."""
        caught = molecules + rng.poisson(
            self.ladles * np.bincount(self.pools, molecules)[self.pools]
        )
        caught[self.hosts] += molecules[self.guests]
        return caught
