"""From what a study lists to a status for each hit, and to the rates over all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.replicate import stats
from varqtl.analyses.replicate.spec import REPLICATION_FDR
from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.gwas.qtl_rows import Listed
from varqtl.readers.naming import same_group
from varqtl.stats.regression.pvalues import qvalues
from varqtl.stats.traits.kinds import BULK, MEAN

# With no effect, half of all p-values are above a half. A file with under this share has lost them.
_FEWEST_LARGE = 0.02
_NEARLY_ALL = 0.9
# In another build, under 1% of the positions agree by chance.
_FEWEST_AT, _FEWEST_COVERED, _FEWEST_PROBED = 0.02, 0.1, 20
_ROW = ["study_group", "study_trait", "gene", "site"]


def together(files: Sequence[Listed]) -> Listed:
    rows = [each.rows for each in files if len(each.rows)] or [files[0].rows]
    found = Listed(pd.concat(rows, ignore_index=True), first_genes=files[0].first_genes)
    for each in files:
        for context, genes in each.genes.items():
            found.genes.setdefault(context, set()).update(genes)
        found.aliases |= each.aliases
        found.counts += each.counts
        found.places |= each.places
        found.notes += [note for note in each.notes if note not in found.notes]
    return found


def check_fit(
    name: str, listed: Listed, ours: pd.DataFrame, windows: pd.Series, lifted: bool
) -> None:
    """Refuse a study without our genes or our positions. `windows` counts each probe's variants."""
    counts = listed.counts
    if not counts["our_genes"]:
        raise InputError(
            f"{name}: has none of our genes. Its own begin {examples(listed.first_genes)}, and "
            f"ours {examples(ours['gene_id'])}. Give it a column gene_id with our ids or symbols."
        )
    n_ours = windows[windows.index.isin(set().union(*listed.genes.values()))].sum()
    # Either study may have far more variants than the other, or far wider windows.
    if (
        counts["probed"] >= _FEWEST_PROBED
        and counts["at"] < _FEWEST_AT * max(counts["near"], counts["probed"] / 10)
        and len(listed.places) < _FEWEST_COVERED * n_ours
    ):
        remedy = "Check that --chain leads" if lifted else "Give --chain, with a liftOver chain"
        raise InputError(
            f"{name}: of {counts['probed']:,} of its rows for our hits' genes, only "
            f"{counts['at']:,} are at one of our variants. It may be on another genome build, or "
            f"name its variants by other ids alone. {remedy} from its build to ours, or add its "
            "chromosomes and positions."
        )


def pair_groups(
    name: str, ours: Sequence[str], listed: Listed, table: Sequence[Sequence[str]]
) -> list[tuple[str, str]]:
    """Pair groups by the table, and the rest by name. If none pair, a lone one meets all."""
    theirs = list(dict.fromkeys(group for group, _ in listed.genes))
    names = listed.aliases | {group: group for group in theirs}
    stated = [(group, same_group(other, names)) for group, other in table]
    pairs = [(group, names[other]) for group, other in stated if other is not None]
    if pairs and (unknown := [o for (_, o), (_, f) in zip(table, stated, strict=True) if not f]):
        listed.notes.append(f"It has no group {examples(unknown, 10)}, which --groups names.")
    for group in [group for group in ours if group not in dict(pairs)]:
        if (other := same_group(group, names)) is not None:
            pairs.append((group, names[other]))
    if not pairs and min(len(ours), len(theirs)) > 1:
        raise InputError(
            f"{name}: its groups are {examples(theirs, 30)}, and none has the name of one of ours, "
            f"{examples(ours, 30)}. Pair them with --groups, a table of group and study_group."
        )
    return list(dict.fromkeys(pairs)) or [(group, other) for group in ours for other in theirs]


@dataclass(frozen=True)
class Asked:
    """`hits` has our `gene`'s row. So has `candidates`, with `lead` and each `site` in turn."""

    hits: pd.DataFrame
    candidates: pd.DataFrame

    def is_selected(self, listed: Listed) -> bool:
        """Tell whether a study lists only its significant rows, or only each gene's best."""
        leads = self.candidates.drop_duplicates(["gene", "lead"])[["gene", "site"]]
        has_ours = len(leads.merge(listed.rows[["gene", "site"]].drop_duplicates()))
        few_large = listed.counts["large"] < _FEWEST_LARGE * listed.counts["sampled"]
        # A table of just our hits may have no large p-value either.
        is_ours = min(has_ours / len(leads), len(listed.rows) / listed.counts["rows"])
        return few_large and is_ours < _NEARLY_ALL

    def judge(
        self, name: str, listed: Listed, pairs: list[tuple[str, str]], selected: bool
    ) -> pd.DataFrame:
        rows = self.hits.merge(pd.DataFrame(pairs, columns=["group", "study_group"]), how="left")
        rows = rows.assign(study_trait=rows["trait"].replace(BULK.name, MEAN.name))
        theirs = _distinct(name, listed.rows)
        tried = rows[[*_ROW[:3], "variant"]].rename(columns={"variant": "lead"})
        tried = tried.reset_index(names="hit").merge(self.candidates.reset_index(names="turn"))
        tried = tried.merge(theirs, on=_ROW).assign(unusable=lambda t: t["problem"] != "")
        best = tried.sort_values(["unusable", "turn"]).drop_duplicates("hit").set_index("hit")
        usable = best[~best["unusable"]]
        proxies = usable[usable["variant"] != usable["lead"]]
        rows = rows.assign(
            study=name,
            study_beta=usable["beta"] * np.sign(usable["r"]),
            study_se=usable["se"],
            study_pvalue=usable["pvalue"],
            proxy=proxies["variant"],
            proxy_r2=proxies["r"] ** 2,
        )
        traits = {trait for _, trait in listed.genes}

        def lack(group: Any, trait: str, gene: int) -> str:
            if trait not in traits or pd.isna(group):
                return "group" if trait in traits else "trait"
            return "variant" if gene in listed.genes.get((group, trait), ()) else "gene"

        reasons = pd.Series([lack(*each) for each in rows[_ROW[:3]].to_numpy()], dtype=object)
        reasons[best.index] = best["problem"].where(best["unusable"], None)
        unlisted = reasons.isin(["gene", "variant"]) & selected
        rows = rows.assign(reason=reasons, status=np.where(unlisted, "not_listed", "not_tested"))
        return with_statuses(rows.drop(columns=["gene", "study_trait"]))


def _distinct(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one row for each test. A variant with two ids is listed twice, with one effect."""
    rows = rows.rename(columns={"group": "study_group", "trait": "study_trait"})
    rows = rows.astype(
        dict.fromkeys(_ROW[2:], int) | dict.fromkeys(["beta", "se", "pvalue"], float)
    )
    usable = rows[rows["problem"] == ""].drop_duplicates([*_ROW, "beta"])
    repeated = usable.duplicated(_ROW, keep=False)
    if repeated.sum() > 0.5 * len(usable):
        raise InputError(
            f"{name}: has several effects for one gene and variant, as a table of exons, probes or "
            "several tissues has. Give the statistics of whole genes, with any tissue or cell "
            "type in a column named group."
        )
    usable = usable.assign(problem=np.where(repeated, "repeated", ""))
    return pd.concat([usable, rows]).drop_duplicates(_ROW) if len(usable) else rows


def with_statuses(rows: pd.DataFrame) -> pd.DataFrame:
    """Judge the hits that were found. One that is not listed counts as a test that failed."""
    pvalues = rows["study_pvalue"].mask(rows["status"] == "not_listed", 1.0).astype(float)
    found = rows["study_pvalue"].notna()
    adjusted = pvalues.groupby(rows["trait"]).transform(lambda own: qvalues(own.to_numpy()))
    passed, agrees = adjusted <= REPLICATION_FDR, rows["beta"] * rows["study_beta"] > 0
    status = np.select([passed & agrees, passed], ["replicated", "opposite"], "not_replicated")
    return rows.assign(
        study_qvalue=adjusted.where(found), status=rows["status"].mask(found, status)
    )


def rates(rows: pd.DataFrame, selected: bool) -> Iterator[dict[str, Any]]:
    """Yield each trait's rates over all pairs of groups, and then in each if there are several."""
    for (study, trait), own in rows.groupby(["study", "trait"], sort=False):
        key, pairs = {"study": study, "trait": trait}, own.groupby(["group", "study_group"])
        yield key | _rates(own, selected)
        if pairs.ngroups > 1 and own["study_pvalue"].notna().any():
            for (group, other), some in pairs:
                yield key | {"group": group, "study_group": other} | _rates(some, selected)


def _rates(rows: pd.DataFrame, selected: bool) -> dict[str, Any]:
    found = rows[rows["study_pvalue"].notna()]
    genes, beta = pd.factorize(found["gene_id"])[0], found[["beta", "study_beta"]].to_numpy(float).T
    estimates = {"same_sign": stats.share(beta.prod(axis=0) > 0, genes)}
    if not selected:  # Those that it lists were chosen for being significant.
        errors = found[["error", "study_se"]].to_numpy(float).T
        estimates["pi1"] = stats.pi1(found["study_pvalue"].to_numpy(float), genes)
        estimates["rb"] = stats.effect_correlation(beta, errors, genes)
    n_replicated = Counter(rows["status"])["replicated"]
    return {"n_hits": len(rows), "n_found": len(found), "n_replicated": n_replicated} | {
        name + suffix: number
        for name, estimate in estimates.items()
        for suffix, number in zip(("", "_se"), estimate, strict=True)
        if np.isfinite(number)
    }
