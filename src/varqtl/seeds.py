"""Random numbers that depend on the seed and on names, never on the order of the work."""

import hashlib
import json

import numpy as np


def seed_of(seed: int, *names: str | int) -> int:
    """Return the number that belongs to a seed and some names, such as a gene and a purpose."""
    digest = hashlib.blake2b(json.dumps([seed, *names]).encode(), digest_size=16).digest()
    return int.from_bytes(digest, "little")


def generator(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.default_rng(seed_of(seed, *names))
