"""The compiled test of a window: each variant's score, and the permutations.

- `runs.py`: Lays a run of tests out as arrays.
- `run_kernel.py`: Takes the run from dosages to permuted statistics in one call, without Python's
  lock. It pauses only to hear Ctrl-C.
- `lanes.py`: Vectors of 32 numbers. In the permutations, each lane is one of them.
- `linkage.py`: Gets a variant's product with the permutations from a neighbour's. A gene's traits
  share these steps, and the allele counts.

Those steps serve where the whitening is only weights, and the variants differ from their neighbours
in under 40% of the dosages. Elsewhere a plain product gives the same result.

Part of a scan of small windows still holds Python's lock, and most of `control` does. That would
idle the cores of a large machine, so long stages of small tests use helper processes.
"""
