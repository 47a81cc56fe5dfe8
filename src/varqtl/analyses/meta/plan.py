"""Match the cohorts' genes and groups, and refuse cohorts that cannot be combined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from varqtl.analyses.meta.cohorts import Cohort, runs_of
from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.naming import GeneNames, same_group
from varqtl.stats.traits.kinds import BULK, KINDS
from varqtl.wording import counted

_ROWS_PER_PART, _PROBES = 600_000, 100
# In another build, under 1% of the positions agree by chance.
_FEWEST_SHARED, _FEWEST_PROBED = 0.02, 20
# Variants this far apart count as independent. In a cross, few in the whole genome are.
_LINKED, _SURELY_INDEPENDENT, _BEYOND_CHANCE = 50_000, 30, 1e-6
_OTHER_UNITS = 1.5

Overlaps = dict[tuple[str, str], int]  # the donors whom two cohorts clearly share


@dataclass(frozen=True)
class Plan:
    cohorts: Mapping[str, Cohort]  # by name
    genes: pd.DataFrame  # as a scan's
    own_ids: pd.DataFrame  # each cohort's id of each of those genes, or null
    groups: Mapping[str, Mapping[str, str]]  # by cohort, the name that each of its groups takes
    overlaps: Overlaps
    notes: list[str]

    @cached_property
    def scanned(self) -> list[str]:
        return [each["name"] for each in self.group_entries() if each["status"] is None]

    @cached_property
    def traits(self) -> list[str]:
        return [t for t in KINDS if any(t in c.about["traits"] for c in self.cohorts.values())]

    @property
    def standardised(self) -> bool:
        """Whether these are bulk files in different units, whose effects are put in SDs."""
        sds = [c.about["typical_sd"] for c in self.cohorts.values()]
        return self.traits == [BULK.name] and max(sds) > _OTHER_UNITS * min(sds)

    def group_entries(self) -> list[dict[str, Any]]:
        found: dict[str, list[dict[str, Any]]] = {}
        for name, cohort in self.cohorts.items():
            for own in cohort.about["groups"]:
                found.setdefault(self.groups[name][own["name"]], []).append(own)
        return [
            {"name": group, "status": None if used else own[0]["status"], "cohorts": len(used)}
            | {"donors": sum(each["donors"] for each in used or own)}
            for group, own in sorted(found.items())
            for used in [[each for each in own if each["status"] is None]]
        ]


def plan_cohorts(cohorts: Mapping[str, Cohort], table: Sequence[Sequence[str]]) -> Plan:
    """`table` has rows of a group, a cohort's name for it, and that cohort or ""."""
    for one, other in combinations(cohorts.values(), 2):
        _check_records(one, other)
    groups, (genes, own_ids, notes) = _match_groups(cohorts, table), _match_genes(cohorts)
    overlaps = _check_variants(cohorts, own_ids)
    notes += [
        f"{a} and {b} seem to share about {n:,} donors, by their allele frequencies. The errors "
        "are widened for that; scanning each donor once would find more."
        for (a, b), n in overlaps.items()
    ]
    return Plan(cohorts, genes, own_ids, groups, overlaps, notes)


def _check_records(one: Cohort, other: Cohort) -> None:
    a, b = one.about, other.about
    if a["scan"] == b["scan"]:
        raise InputError(f"{other.path}: this is the same cohort as {one.path}. Give it once.")
    if a["method"] != b["method"]:
        raise InputError(
            f"{other.path}: its method is {b['method']}, and that of {one.path} is {a['method']}, "
            "so their effects are of different things. Scan them in the same way."
        )
    if all(builds := [each["genome"]["build"] for each in (a, b)]) and len({*builds}) > 1:
        raise InputError(
            f"{other.path}: it is on genome build {builds[1]}, and {one.path} is on {builds[0]}. "
            "Lift one cohort's genotypes over, and scan it again."
        )


def _match_groups(
    cohorts: Mapping[str, Cohort], table: Sequence[Sequence[str]]
) -> dict[str, dict[str, str]]:
    theirs = {name: [g["name"] for g in each.about["groups"]] for name, each in cohorts.items()}
    for _, own, cohort in table:
        if not any(own in names for name, names in theirs.items() if cohort in ("", name)):
            raise InputError(
                f"--groups names the group {own!r}{f' of {cohort!r}' * bool(cohort)}, and there is "
                f"none. {'; '.join(f'{n} has {examples(g, 30)}' for n, g in theirs.items())}."
            )
    found: dict[str, dict[str, str]] = {}
    known = [group for group, *_ in table]
    for name, own_groups in theirs.items():
        stated = {own: group for group, own, cohort in table if cohort in ("", name)}
        found[name] = {own: stated.get(own) or same_group(own, known) or own for own in own_groups}
        known = list(dict.fromkeys([*known, *found[name].values()]))
        if len(set(found[name].values())) < len(own_groups):
            raise InputError(
                f"{cohorts[name].path}: two of its groups would become one, and count their donors "
                "twice. Give them different names in --groups, or fit their cells as one group."
            )
    for name, own_names in found.items() if not table else ():
        others = dict.fromkeys(g for n, each in found.items() if n != name for g in each.values())
        if not others.keys() & own_names.values():
            raise InputError(
                f"{cohorts[name].path}: its groups are {examples(own_names, 30)}, and no other "
                f"cohort has one of them; they have {examples(others, 30)}. Pair them with "
                "--groups, a table of group and cohort_group."
            )
    return found


def _match_genes(cohorts: Mapping[str, Cohort]) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """A gene keeps its id in the first cohort, and its window covers those of all."""
    rows, notes = next(iter(cohorts.values())).genes.iloc[:0].assign(gene="", cohort=""), []
    for name, cohort in cohorts.items():
        known, own = rows.drop_duplicates("gene"), cohort.genes.assign(cohort=name)
        found = GeneNames(known).find(list(own["gene_id"]), list(own["symbol"]))
        own["gene"] = np.where(found < 0, own["gene_id"], np.append(known["gene"], "")[found])
        # Where two would become one, as two ids with one symbol, each keeps its own id.
        own["gene"] = own["gene"].mask(own["gene"].duplicated(keep=False), own["gene_id"])
        rows = pd.concat([rows, own]) if len(rows) else own
    rows = rows.reset_index(drop=True)
    genes = rows.groupby("gene", sort=False)[["symbol", "chromosome", "strand"]].first()
    tested = rows[rows["size"] > 0]
    elsewhere = tested["chromosome"] != tested.groupby("gene")["chromosome"].transform("first")
    for name, own in tested[elsewhere].groupby("cohort", sort=False):
        notes.append(
            f"{name} is left out of {counted(len(own), 'gene')} that it has on another chromosome "
            f"({examples(own['gene_id'])})."
        )
    tested = tested[~elsewhere].assign(end=tested["tss"] + tested["span"])
    how = {"chromosome": "first", "tss": "min", "end": "max", "size": "sum"}
    genes = tested.groupby("gene").agg(how).combine_first(genes).rename_axis("gene_id")
    genes = genes.fillna(dict.fromkeys(["tss", "end", "size"], 0)).astype({"tss": int, "end": int})
    genes["number"] = pd.to_numeric(genes["chromosome"], errors="coerce")
    genes = genes.sort_values(["number", "chromosome", "tss", "gene_id"]).reset_index()
    genes = genes.assign(problem=None, partition=0, row=0, span=genes["end"] - genes["tss"], fold=0)
    genes["part"] = runs_of(genes["chromosome"], genes["size"], _ROWS_PER_PART)
    ids = rows.drop(elsewhere.index[elsewhere]).pivot(
        index="gene", columns="cohort", values="gene_id"
    )
    return genes, ids.reindex(index=genes["gene_id"], columns=list(cohorts)), notes


def tested_ids(cohort: Cohort, ids: pd.Series) -> pd.Series:
    """Keep those of a cohort's ids for which it has scores."""
    return ids[ids.map(cohort.genes["size"]) > 0]


def _check_variants(cohorts: Mapping[str, Cohort], own_ids: pd.DataFrame) -> Overlaps:
    """Look at some genes' variants for another build, and for donors who are in two cohorts."""
    tested = pd.DataFrame({name: tested_ids(c, own_ids[name]) for name, c in cohorts.items()})
    shared, probes = tested[tested.count(axis=1) > 1], list[str]()
    for name, cohort in cohorts.items():
        if not len(own := shared[name].dropna().index):
            other = next(each for each in cohorts.values() if each is not cohort)
            raise InputError(
                f"{cohort.path}: it tested no gene that another cohort did. Its genes begin "
                f"{examples(cohort.genes.index)}, and those of {other.path} "
                f"{examples(other.genes.index)}. Scan them with the same ids or symbols."
            )
        if shared.loc[probes, name].count() < min(len(own), _PROBES) / 2:
            probes = list(dict.fromkeys([*probes, *own[:: -(-len(own) // _PROBES)]]))
    sites = {name: _probe(c, shared.loc[probes, name].dropna()) for name, c in cohorts.items()}
    linked, overlaps = {name: {name} for name in cohorts}, Overlaps()
    for a, b in combinations(cohorts, 2):
        both = sites[a].merge(sites[b], on=["chromosome", "position"])
        fewest = min(len(sites[a]), len(sites[b]))
        if fewest < _FEWEST_PROBED or len(both) >= _FEWEST_SHARED * fewest:
            joined = linked[a] | linked[b]
            linked |= dict.fromkeys(joined, joined)
        if n := _shared_donors(a, b, cohorts, both):
            overlaps[a, b] = n
    first, *others = cohorts
    for name in (name for name in others if name not in linked[first]):
        raise InputError(
            f"{cohorts[name].path}: next to none of its variants is at a position that "
            f"{cohorts[first].path} has, so it seems to be on another genome build. Lift its "
            "genotypes over, and scan it again."
        )
    return overlaps


def _probe(cohort: Cohort, ids: pd.Series) -> pd.DataFrame:
    columns, genes = ["chromosome", "position", "af"], cohort.genes.loc[ids]
    starts, ends = genes["tss"] - cohort.about["window"], genes["tss"] + cohort.about["window"]
    found = [pd.DataFrame(columns=columns).astype({"position": int, "af": float})]
    for sites in cohort.sites(list(ids)):
        here = (genes["chromosome"] == sites["chromosome"].iloc[0]).to_numpy()
        at = sites["position"].to_numpy()[:, None]
        inside = (at >= starts[here].to_numpy()) & (at <= ends[here].to_numpy())
        found.append(sites.loc[inside.any(axis=1), columns])
    return pd.concat(found).drop_duplicates(columns[:2])


def _shared_donors(a: str, b: str, cohorts: Mapping[str, Cohort], both: pd.DataFrame) -> int:
    """Allele frequencies differ by sampling at least, unless the cohorts have the same people."""
    sizes, (x, y) = (
        [cohorts[n].about["donors"] for n in (a, b)],
        both[["af_x", "af_y"]].to_numpy().T,
    )
    # Either cohort may count the other allele. Away from a half, the minor one is the same.
    x, y = np.minimum(x, 1 - x), np.minimum(y, 1 - y)
    mean = (sizes[0] * x + sizes[1] * y) / sum(sizes)
    if not (used := (mean > 0.1) & (mean < 0.4)).any():
        return 0
    expected = mean * (1 - mean) * (1 / sizes[0] + 1 / sizes[1]) / 2
    # Frequencies come in steps, so a few can be equal by chance.
    ratio = np.mean(((x - y)[used] ** 2 + 1 / (12 * sum(sizes) ** 2)) / expected[used])
    loci = len({*zip(both["chromosome"][used], both["position"][used] // _LINKED, strict=True)})
    if special.chdtr(dof := min(loci, _SURELY_INDEPENDENT), dof * ratio) < _BEYOND_CHANCE:
        raise InputError(
            f"{cohorts[b].path}: its allele frequencies are those of {cohorts[a].path}, so these "
            "are the same donors, or nearly. Give them once, with all their cells in one scan."
        )
    doubtful = special.chdtr(loci, loci * ratio / 0.9) >= _BEYOND_CHANCE
    return 0 if doubtful else min(round((1 - ratio) * sum(sizes) / 2), *sizes)
