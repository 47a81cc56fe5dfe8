"""Pool the cohorts for one run of neighbouring genes, and write what comes of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl import interrupts
from varqtl.analyses.meta.cohorts import Piece
from varqtl.analyses.meta.plan import Plan, tested_ids
from varqtl.analyses.meta.spec import COHORT_EFFECTS, POOLED_NOMINAL, POOLED_QTLS
from varqtl.analyses.meta.stats import Pooled, Scores, gene_pvalues, pool, unguarded
from varqtl.arrays import FloatArray, IntArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import KEY, VARIANT
from varqtl.readers.gwas.alleles import align
from varqtl.readers.gwas.names import Columns
from varqtl.stats.distance_prior import DistancePrior
from varqtl.stats.permutation.scan import leaders
from varqtl.stats.regression.variants import distances_to
from varqtl.stats.traits.kinds import DISPERSION, KINDS, MEAN

_SITE = ["position", "ref", "alt"]
Rows = dict[str, Any]


@dataclass(frozen=True)
class PartPooler:
    """A test is numbered by its gene, trait and group, in that order."""

    plan: Plan
    nominal: Parts
    at_leads: Parts
    noise: Parts
    sites: Parts
    leads: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        part, genes = task
        shape = len(genes), len(self.plan.traits), len(self.plan.scanned)
        if not (pieces := list(self._pieces(self.plan.own_ids.loc[genes["gene_id"]], shape))):
            for table, parts in ((POOLED_NOMINAL, self.nominal), (POOLED_QTLS, self.leads)):
                tables.write_parquet(table.schema.empty_table(), parts.part(part))
            return
        sites, tests, rows = self._gather(pieces)
        numbers, n, dof = (tests[name].to_numpy()[rows["test"]] for name in ("number", "n", "dof"))
        # The cohorts' rows of one test and site are pooled into one.
        distinct, into = np.unique(numbers * len(sites) + rows["site"], return_inverse=True)
        number, site = np.divmod(distinct, len(sites))
        gene, trait, group = np.unravel_index(number, shape)
        scores = Scores(*(rows[name] for name in Scores._fields))
        pooled = pool(scores, dof, into, self._related(tests["cohort"], rows["test"]))
        found: Rows = pooled.columns() | {"n": (donors := np.bincount(into, n).astype(int))}
        found |= {
            "af": np.bincount(into, n * rows["af"]) / donors,
            "ma_samples": np.bincount(into, n * rows["carriers"]).round().astype(int),
            "gene_id": tables.labels(genes["gene_id"], gene),
            "trait": tables.labels(self.plan.traits, trait),
            "group": tables.labels(self.plan.scanned, group),
            "position": sites["position"].to_numpy(int)[site],
        }
        found |= {
            c.name: tables.labels(sites[c.name], site) for c in VARIANT if c.name not in found
        }
        nominal = tables.build(POOLED_NOMINAL, found)
        tables.write_parquet(nominal, self.nominal.part(part))
        lead, columns = _gene_level(pooled, found, number, gene, genes, tests)

        # A gene's drivers and plots need all its traits, at the lead variant of any.
        place = (gene * len(self.plan.scanned) + group) * len(sites) + site
        wanted = np.isin(place, place[lead])
        for other in (MEAN.name, DISPERSION.name):
            own = wanted & (np.array(self.plan.traits) == other)[trait]
            pvalues = pd.Series(found["pvalue"][own], place[own])
            columns[f"p_{other}"] = pvalues.reindex(place[lead]).to_numpy()
        shown = np.flatnonzero(wanted[into])
        effects: Rows = {"n": n[shown], "beta": rows["beta"][shown], "se": rows["se"][shown]}
        effects["cohort"] = tests["cohort"].to_numpy()[rows["test"][shown]]
        effects |= {name: found[name].take(into[shown]) for name in (*KEY, "variant")}
        tables.write_parquet(tables.build(COHORT_EFFECTS, effects), self.at_leads.part(part))
        if len(self.plan.scanned) > 1:
            tables.write_parquet(self._noise(tests, rows, shape), self.noise.part(part))
        tables.write_frame(sites[["chromosome", *_SITE]], self.sites.part(part))
        leads = nominal.take(lead).cast(POOLED_NOMINAL.schema).to_pandas()
        tables.write_frame(leads.assign(**columns), self.leads.part(part))

    def _pieces(self, own_ids: pd.DataFrame, shape: tuple[int, ...]) -> Iterator[Piece]:
        """Yield each cohort's tests of these genes, with their `number` and `cohort`."""
        for name, cohort in self.plan.cohorts.items():
            ids = tested_ids(cohort, own_ids[name].reset_index(drop=True))
            theirs = [self.plan.groups[name][each["name"]] for each in cohort.about["groups"]]
            regrouping = np.equal.outer(theirs, self.plan.scanned)
            for sites, tests, scores in cohort.pieces(list(ids)):
                interrupts.check()
                if (tests := tests[tests["gene_id"].isin(ids)]).empty:
                    continue
                places = (
                    ids.index[pd.Index(ids).get_indexer(tests["gene_id"])],
                    pd.Index(self.plan.traits).get_indexer(tests["trait"]),
                    pd.Index(self.plan.scanned).get_indexer(
                        tests["group"].map(self.plan.groups[name])
                    ),
                )
                test = tests.index.get_indexer(scores["test"])
                scores = scores.assign(test=test)[test >= 0]
                used, site = np.unique(scores["site"], return_inverse=True)
                yield Piece(
                    sites.iloc[used].assign(carriers=sites["ma_samples"] / cohort.about["donors"]),
                    tests.assign(
                        number=np.ravel_multi_index(places, shape),
                        cohort=name,
                        correlation=list(np.stack(tests["correlation"].tolist()) @ regrouping),
                    ),
                    scores.assign(site=site),
                )

    def _gather(self, pieces: list[Piece]) -> tuple[pd.DataFrame, pd.DataFrame, Rows]:
        """Return all variants in genome order, all cohorts' tests, and their scores for ALT."""
        sites, tests, found = pd.DataFrame(), list[pd.DataFrame](), []
        for piece in pieces:
            sites, places, signs = _united(sites, piece.sites)
            test, site = (piece.scores[name].to_numpy() for name in ("test", "site"))
            own = Scores(*(piece.scores[name].to_numpy(float) for name in Scores._fields))
            if self.plan.standardised:
                sd = piece.tests["sd_y"].to_numpy()[test]
                own = own._replace(beta=own.beta / sd, se=own.se / sd, weight=own.weight * sd)
            af, carriers = (piece.sites[name].to_numpy() for name in ("af", "carriers"))
            rows = {"test": test + sum(map(len, tests)), "site": places[site]}
            rows |= {"af": np.where(signs > 0, af, 1 - af)[site], "carriers": carriers[site]}
            found.append(rows | own.signed(signs[site])._asdict())
            tests.append(piece.tests.assign(sd_y=1.0) if self.plan.standardised else piece.tests)
        rows = {name: np.concatenate([each.pop(name) for each in found]) for name in list(found[0])}
        sites = sites.sort_values(_SITE, kind="stable")
        rows["site"] = np.argsort(sites.index.to_numpy())[rows["site"]]
        # Cohorts may give one id to different variants.
        ids = sites["variant"].mask(
            sites["variant"].duplicated(),
            sites["variant"].str.cat(sites[["chromosome", *_SITE]].astype(str), sep="_"),
        )
        return sites.assign(variant=ids), pd.concat(tests, ignore_index=True), rows

    def _related(self, cohorts: pd.Series, test: IntArray) -> Iterator[tuple[Any, Any, float]]:
        """A donor in two cohorts may bring the very same cells to both, and so is taken to."""
        for pair, shared in self.plan.overlaps.items():
            a, b = ((cohorts == name).to_numpy()[test] for name in pair)
            sizes = [self.plan.cohorts[name].about["donors"] for name in pair]
            yield a, b, shared / np.sqrt(np.prod(sizes))

    def _noise(self, tests: pd.DataFrame, rows: Rows, shape: tuple[int, ...]) -> pa.Table:
        """Return the correlation of the groups' pooled scores, for each gene and trait in turn.

        A row's group is `faint` if it is so in cohorts that hold half of its information.
        """
        k, counts = len(self.plan.scanned), np.bincount(rows["test"], minlength=len(tests))
        information = np.bincount(rows["test"], rows["weight"] ** 2, len(tests)) / counts
        number, cohort = tests["number"].to_numpy(), pd.factorize(tests["cohort"])[0]
        shares = np.zeros((cohort.max() + 1, np.prod(shape)))
        shares[cohort, number] = np.sqrt(information / np.bincount(number, information)[number])
        others = shares.reshape(len(shares), -1, k)[cohort, number // k]
        pooled = np.zeros((np.prod(shape), k))
        own = np.stack(tests["correlation"].tolist())
        np.add.at(pooled, number, shares[cohort, number, None] * others * own)
        faint = np.bincount(number, shares[cohort, number] ** 2 * tests["faint"], len(pooled))
        return pa.table({"correlation": pooled.ravel(), "faint": faint.repeat(k) >= 0.5})


def _gene_level(
    pooled: Pooled,
    found: Rows,
    number: IntArray,
    gene: IntArray,
    genes: pd.DataFrame,
    tests: pd.DataFrame,
) -> tuple[IntArray, Rows]:
    """Return the row of each test's lead variant, and the columns that are not a variant's."""
    _, starts, test = np.unique(number, return_index=True, return_inverse=True)
    lead, strongest = (
        leaders(each, np.bincount(test))
        for each in (found["neg_log_pvalue"], pooled.effects.plain_t2)
    )
    tss, spans = (genes[name].to_numpy()[gene] for name in ("tss", "span"))
    distances = distances_to(found["position"], tss, spans)
    averaged = tests[list(DistancePrior._fields)].assign(variance=tests["sd_y"] ** 2)
    sums = averaged.mul(tests["n"], axis=0).assign(n=tests["n"]).groupby(tests["number"]).sum()
    *priors, variance = sums[averaged.columns].div(sums["n"], axis=0).to_numpy().T
    windows = zip(map(DistancePrior, *priors), np.split(distances, starts[1:]), strict=True)
    nearness = np.concatenate([prior.nearness(window) for prior, window in windows])
    pvalues = gene_pvalues(pooled, found["pvalue"], nearness, found["n"], test)
    traits = found["trait"].take(starts).to_pylist()
    pvalues = np.where([KINDS[each].guarded for each in traits], pvalues, unguarded(pvalues))
    cause = np.where(np.array(traits) == MEAN.name, "leakage", "foreign_rna")
    offsets = found["position"][lead] - tss[lead]
    return lead, {
        "status": "tested",
        "n_variants": np.bincount(test),
        "tss_distance": offsets * np.where(genes["strand"] == "-", -1, 1)[gene[lead]],
        "sd_y": np.sqrt(variance),
        "p_beta": np.maximum(pvalues, found["pvalue"][lead]),
        "possible_artefact": pd.Series(cause).where(pooled.effects.doubted[strongest]),
    }


def _united(known: pd.DataFrame, own: pd.DataFrame) -> tuple[pd.DataFrame, IntArray, FloatArray]:
    """Add a cohort's variants to those known. Return their rows too, and −1 for another ALT."""
    own, signs = own.reset_index(drop=True), np.ones(len(own))
    if not len(known):
        return own, np.arange(len(own)), signs
    exact = own[_SITE].merge(known[_SITE].drop_duplicates().reset_index(), how="left")
    places = exact["index"].fillna(-1).to_numpy(int, copy=True)
    if own["position"][places < 0].isin(known["position"]).any():
        rows = own.assign(key=own["position"], effect_allele=own["alt"], turned=False)
        sites = known.assign(key=known["position"])
        # Frequencies differ between ancestries, so they settle only what the alleles leave open.
        pairs = align(rows, sites, Columns([]), "")
        if (pairs.problems == "strand unknown").any():
            columns = Columns(["effect_allele", "af"])
            pairs = align(rows.assign(frequency=own["af"]), sites, columns, "")
        usable = np.flatnonzero(pairs.problems == "")
        usable = usable[~pd.Index(pairs.sites[usable]).duplicated()]
        places[
            np.isin(places, pairs.sites[usable]) | (pairs.problems == "strand unknown").any()
        ] = -1
        places[pairs.rows[usable]], signs[pairs.rows[usable]] = (
            pairs.sites[usable],
            pairs.signs[usable],
        )
    new = places < 0
    places[new] = len(known) + np.arange(new.sum())
    return pd.concat([known, own[new]], ignore_index=True), places, signs
