"""How many donors and cells a QTL needs, from numbers or from a pilot."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from varqtl.analyses.power import pilot
from varqtl.analyses.power.pilot import PilotGroup, PilotPlan, plan_from_pilot
from varqtl.analyses.power.plan import Plan, plan_study
from varqtl.analyses.power.spec import PowerOptions
from varqtl.analyses.power.study import RANGES, Study
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.folder.executors import Executor, start_executor
from varqtl.folder.folder import Folder
from varqtl.options import MAX_CONTAMINATION, choose, within
from varqtl.scan.contamination import settle
from varqtl.scan.inputs import scannable_store
from varqtl.scan.store import Store
from varqtl.scan.trait_files import partition_traits
from varqtl.stats.traits.contamination import ASSUMED
from varqtl.stats.traits.methods import DEFAULT_METHOD
from varqtl.wording import counted

# These stand in wherever the user must give the values.
_PLACEHOLDERS: dict[str, Any] = {"donors": 20, "cells": 10, "effect": 0.3, "contamination": ASSUMED}
_PILOT_TARGET = 0.8
_LIMITS = RANGES | {
    "effect": (-3, 3),
    "mean_effect": (-3, 3),
    "contamination": (0, MAX_CONTAMINATION),
    "molecules": (1e-4, 100_000),
    "dispersion": (1e-4, 100),
    "maf": (1e-4, 0.5),
    "donor_sd": (0, 2),
    "alpha": (1e-100, 0.5),
    "power": (0.01, 0.99),
    "total_cells": (200, 10**10),
}


def plan_power(folder: Folder | None, options: PowerOptions) -> Plan | PilotPlan:
    asked: dict[str, Any] = {k: v for k, v in options.chosen.items() if k in _LIMITS}
    for name, value in asked.items():
        within(name.replace("_", "-"), value, *_LIMITS[name])
        asked[name] = round(value) if name in ("donors", "cells", "total_cells") else float(value)
    choose("trait", options.trait, ("mean", "dispersion"))
    if options.trait == "mean" and options.mean_effect:
        raise InputError("--mean-effect goes with a dispersion QTL. For the mean, give --effect.")
    typical = Study(
        **{
            f.name: _PLACEHOLDERS.get(f.name, getattr(options, f.name))
            for f in dataclasses.fields(Study)
        }
    )
    target, total = asked.pop("power", None), asked.pop("total_cells", None)
    with start_executor(options.threads) as executor:
        if folder:
            store = scannable_store(folder)
            return _from_pilot(store, typical, asked, target or _PILOT_TARGET, total, executor)
        if total is not None:
            raise InputError("--total-cells is split for the genes of a pilot. Name its folder.")
        return _from_numbers(typical, asked, target, options.seed)


def _from_numbers(typical: Study, asked: dict[str, Any], target: float | None, seed: int) -> Plan:
    missing = [name for name in RANGES if name not in asked]
    if len(missing) != (target is not None):
        lacking = ", ".join(f"--{name}" for name in missing + ["power"] * (target is None))
        raise InputError(
            "Give three of --donors, --cells, --effect and --power, and the fourth is worked out "
            f"({f'missing: {lacking}' if lacking else 'all four are given'}). Or name the results "
            "folder of a pilot."
        )
    return plan_study(dataclasses.replace(typical, **asked), target, next(iter(missing), ""), seed)


def _from_pilot(
    store: Store,
    typical: Study,
    asked: dict[str, Any],
    target: float,
    total_cells: int | None,
    executor: Executor,
) -> PilotPlan:
    for name in sorted(asked.keys() & {"molecules", "dispersion"}):
        raise InputError(f"The pilot's genes bring their own {name}. Leave out --{name}.")
    n_cells = store.units.groupby("donor")["n_cells"].sum()
    own: dict[str, Any] = {"donors": len(n_cells), "cells": round(n_cells.mean())}
    if total_cells and len(asked.keys() & own.keys()) == 1:
        own = dict.fromkeys(own, total_cells // (asked.get("donors") or asked["cells"]))
    own = {name: max(value, RANGES[name][0]) for name, value in own.items()}
    own["contamination"] = settle(store, asked.get("contamination")).share
    study = dataclasses.replace(typical, **own | asked)
    groups = _read_pilot(store, study, "donor_sd" not in asked, executor)
    return plan_from_pilot(groups, study, target, total_cells or study.donors * study.cells)


def _read_pilot(
    store: Store, study: Study, estimate_sd: bool, executor: Executor
) -> list[PilotGroup]:
    """Describe each group's genes. The study's donor SD serves where the pilot's is not taken."""
    label = f"Describing the pilot's {counted(len(store.genes), 'gene')}"
    parts = executor.run(partial(_pool_partition, store), range(store.n_partitions), label)
    groups = []
    for group, pooled in zip(store.groups, np.concatenate(parts, axis=-1), strict=True):
        if not (expressed := pooled[0] > 0).any():
            continue
        dispersions, sd = pilot.describe_genes(pooled[:, expressed], study.trait)
        if sd is None or not estimate_sd or group.usable.sum() < pilot.MIN_DONORS_FOR_SD:
            sd = study.donor_sd
        genes = store.genes.loc[expressed, ["gene_id", "symbol"]]
        genes = genes.assign(molecules=pooled[0, expressed], dispersion=dispersions)
        fraction = float(group.offsets[-1] / store.units["n_cells"].sum())
        groups.append(PilotGroup(group.name, fraction, sd, genes))
    if not groups:
        raise InputError(
            f"{store.folder.name}: no donor has enough cells with molecules to describe a gene. "
            "Fit the pilot again with --by none or a lower --min-cells."
        )
    return groups


def _pool_partition(store: Store, partition: int) -> list[FloatArray]:
    records = partition_traits(store, DEFAULT_METHOD, partition)
    return [
        pilot.pool_genes(records[:, g.units][:, g.usable], np.diff(g.offsets)[g.usable].sum())
        for g in store.groups
    ]
