"""Make the traits of all genes, and then their principal components."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.folder.atomic import Parts, write_array, write_arrays
from varqtl.folder.executors import Executor
from varqtl.folder.fingerprints import describe_files
from varqtl.scan.contamination import with_leaks
from varqtl.scan.opened import TRAIT_SUFFIX
from varqtl.scan.store import Store
from varqtl.stats.regression.components import Components, principal_components
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.traits.contamination import CLEAN, Contamination
from varqtl.stats.traits.kinds import BULK, KINDS, TRAITS
from varqtl.stats.traits.methods import METHODS
from varqtl.stats.traits.records import Records, enough_molecules, pack

_PACKAGE = Path(__file__).parents[1] / "stats"

_SOME_GENES = 500


def traits_key(store: Store, method: str, found: Contamination) -> str:
    """Return a digest of the traits' inputs and code, by which a later scan can take them over."""
    code = [*sorted(_PACKAGE.glob("traits/*.py")), _PACKAGE / "regression" / "components.py"]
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
    """Write a method's traits and components, or whatever of them is still missing."""
    executor.complete(
        partial(_write_partition, store, method, found, parts.start()),
        range(store.n_partitions),
        partial(parts.part, suffix=TRAIT_SUFFIX),
        "Making the traits",
    )
    groups = [
        (index, group.units.start + np.flatnonzero(group.usable))
        for index, group in enumerate(store.groups)
        if group.usable.sum() >= MIN_DONORS
    ]
    task = partial(_write_components, parts, store.n_partitions, TRAITS)
    executor.complete(
        task,
        groups,
        lambda own: _components_file(parts.path, own[0]),
        "Finding principal components",
    )
    parts.finish()


def write_bulk_traits(values: FloatArray, parts: Parts, components: bool) -> None:
    """Write a bulk file's values (genes, donors) as one partition."""
    if parts.finished:
        return
    write_array(pack({BULK.name: values}, np.float64), parts.start().part(0, TRAIT_SUFFIX))
    if components:
        _write_components(parts, 1, (BULK.name,), (0, np.arange(values.shape[1])))
    parts.finish()


def _write_partition(
    store: Store, method: str, found: Contamination, parts: Parts, partition: int
) -> None:
    write_array(
        partition_traits(store, method, partition, found), parts.part(partition, TRAIT_SUFFIX)
    )


def _components_file(folder: Path, group: int) -> Path:
    return folder / f"components-{group:03d}.npz"


def _write_components(
    parts: Parts, n_partitions: int, traits: tuple[str, ...], group: tuple[int, IntArray]
) -> None:
    index, units = group
    arrays: dict = {"units": units}
    for trait in traits:
        found = principal_components(tested_values(parts, n_partitions, trait, units), len(units))
        arrays[trait], arrays[f"{trait}.above_noise"] = found.vectors, found.above_noise
        arrays[f"{trait}.strengths"] = found.strengths
    write_arrays(arrays, _components_file(parts.path, index))


def tested_values(
    parts: Parts, n_partitions: int, trait: str, units: IntArray
) -> Iterator[FloatArray]:
    """Yield a trait's values in some units, for the genes of each partition that can be tested."""
    for partition in range(n_partitions):
        records = np.load(parts.part(partition, TRAIT_SUFFIX), mmap_mode="r")
        values = records[trait][:, units].astype(np.float64, "C")
        if "molecules" in records.dtype.names:
            molecules = pack({"molecules": records["molecules"][:, units]})
            values = values[enough_molecules(molecules, KINDS[trait])]
        yield values


def read_components(folder: Path, group: int, trait: str, units: IntArray) -> Components:
    """Return a trait's components for some units."""
    with np.load(_components_file(folder, group)) as file:
        vectors = file[trait][np.searchsorted(file["units"], units)]
        return Components(vectors, int(file[f"{trait}.above_noise"]), file[f"{trait}.strengths"])


def some_genes(parts: Parts, trait: str, units: IntArray) -> Records:
    """Return a trait in some units, for the testable ones among evenly spaced genes."""
    files = sorted(parts.path.glob(f"part-*{TRAIT_SUFFIX}"))
    step = sum(len(np.load(file, mmap_mode="r")) for file in files) // _SOME_GENES + 1
    found, first = [], 0
    for file in files:
        records = np.load(file, mmap_mode="r")
        names = {trait, f"{trait}_noise", "molecules"} & {*records.dtype.names}
        found.append(
            pack({n: records[first::step][n][:, units] for n in sorted(names)}, np.float64)
        )
        first = (first - len(records)) % step
    genes = np.vstack(found)
    return genes[enough_molecules(genes, KINDS[trait])]
