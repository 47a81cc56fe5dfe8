"""Make the traits of all genes, and read one of them in all genes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.folder.atomic import Parts, read_array, write_array
from varqtl.folder.executors import Executor
from varqtl.folder.fingerprints import describe_files
from varqtl.scan.contamination import with_leaks
from varqtl.scan.opened import TRAIT_SUFFIX
from varqtl.scan.store import Store
from varqtl.stats.traits.contamination import CLEAN, Contamination
from varqtl.stats.traits.kinds import BULK, VARIANCE, Trait
from varqtl.stats.traits.methods import METHODS
from varqtl.stats.traits.records import Records, enough_molecules, pack

_PACKAGE = Path(__file__).parents[1] / "stats"

_SOME_GENES = 500
_GENES_AT_ONCE = 256


def traits_key(store: Store, method: str, found: Contamination) -> str:
    """Return a digest of the traits' inputs and code, by which a later scan can take them over."""
    code = sorted(_PACKAGE.glob("traits/*.py"))
    shares = f"{found.share}-{found.doublets}-{found.own}"
    return f"{method}-{shares}-{store.folder.fits_id():.8}{describe_files(code)['digest']:.8}"


def partition_traits(
    store: Store, method: str, partition: int, found: Contamination = CLEAN
) -> Records:
    """Return the traits (genes, all units) of one partition of the store."""
    groups = store.expression(partition, contamination=found.share, doublets=found.doublets)
    parts = [METHODS[method](cells) for cells in groups]
    # As records, they would be copied field by field.
    records = np.hstack([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
    return with_leaks(records, store, found)


def write_cell_traits(
    store: Store, method: str, found: Contamination, parts: Parts, executor: Executor
) -> None:
    """Write a method's traits, or whatever of them is still missing."""
    executor.complete(
        partial(_write_partition, store, method, found, parts.start()),
        range(store.n_partitions),
        partial(parts.part, suffix=TRAIT_SUFFIX),
        "Making the traits",
    )
    parts.finish()


def write_bulk_traits(values: FloatArray, parts: Parts) -> None:
    """Write a bulk file's values (genes, donors) as one partition."""
    if parts.finished:
        return
    write_array(pack({BULK.name: values}, np.float64), parts.start().part(0, TRAIT_SUFFIX))
    parts.finish()


def _write_partition(
    store: Store, method: str, found: Contamination, parts: Parts, partition: int
) -> None:
    write_array(
        partition_traits(store, method, partition, found), parts.part(partition, TRAIT_SUFFIX)
    )


def trait_blocks(parts: Parts, trait: Trait, units: IntArray, step: int = 1) -> Iterator[Records]:
    """Yield what a trait's tests take of some units, for every `step`th gene, a few at a time."""
    wanted = {trait.name + part for part in ("", "_noise", "_slope", "_level", "_level_slope")}
    wanted |= {"molecules", VARIANCE.name} if trait.of_spread else {"molecules"}
    first = 0
    for file in _files(parts):
        records = read_array(file, mapped=True)
        names, chosen = sorted(wanted & {*(records.dtype.names or ())}), records[first::step]
        for start in range(0, len(chosen), _GENES_AT_ONCE):
            some = np.asarray(chosen[start : start + _GENES_AT_ONCE])
            yield pack({name: some[name][:, units] for name in names}, records.dtype[0].type)
        first = (first - len(records)) % step


def _files(parts: Parts) -> list[Path]:
    return sorted(parts.path.glob(f"part-*{TRAIT_SUFFIX}"))


def tested_values(parts: Parts, trait: Trait, units: IntArray) -> Iterator[FloatArray]:
    """Yield a trait's values in some units, for the genes that can be tested."""
    for records in trait_blocks(parts, trait, units):
        yield records[trait.name][enough_molecules(records, trait)].astype(np.float64)


def some_genes(parts: Parts, trait: Trait, units: IntArray) -> Records:
    """Return a trait in some units, for the testable ones among evenly spaced genes."""
    step = sum(len(read_array(file, mapped=True)) for file in _files(parts)) // _SOME_GENES + 1
    genes = np.vstack(list(trait_blocks(parts, trait, units, step)))
    return genes[enough_molecules(genes, trait)]
