"""The sections beyond the hits. Each is there only where a run has something to show."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow.dataset as ds

from varqtl import plot
from varqtl.analyses.cis.relatives import relatedness_summary
from varqtl.analyses.cis.show import states_summary
from varqtl.analyses.cis.spec import ANSWERS, QTLS
from varqtl.analyses.coloc import spec as coloc
from varqtl.analyses.contexts import spec as contexts
from varqtl.analyses.finemap import spec as finemap
from varqtl.analyses.trans import spec as trans
from varqtl.folder.analysis import Table
from varqtl.plotting.listings import GENE, LEAD, SITE, Listing, in_order, listing
from varqtl.plotting.pictures import HALF, Picture, draw
from varqtl.plotting.sources import read
from varqtl.results.opened import Results
from varqtl.results.steps.contamination import foreign_summary
from varqtl.stats.colocalisation import LIKELY
from varqtl.wording import counted

Step = dict[str, Any]

MAX_ROWS_PER_TRAIT = 500
_PICTURES = 2
_HIT = [*GENE, "context", "level"]


@dataclass(frozen=True)
class Section:
    id: str
    name: str  # in the bar of links
    title: str
    sentences: list[str]
    table: Listing | None = None
    pictures: list[Picture] = field(default_factory=list)
    caption: str = ""
    brief: str = ""  # for the first screen


def sections(results: Results, steps: dict[str, Step], hits: pd.DataFrame) -> list[Section]:
    found = [_explained(steps["map"], hits)]
    makers = {"contexts": _interactions, "finemap": _sets, "coloc": _shared, "trans": _trans}
    found += [make(results, steps[name]) for name, make in makers.items() if name in steps]
    return [each for each in (*found, _relatives(steps["map"]), _foreign(steps["map"])) if each]


def _lines(lines: Iterable[str]) -> list[str]:
    return [line.strip().replace("`", "") for line in lines]


def _listing(rows: pd.DataFrame, names: list[str], table: Table) -> Listing | None:
    return listing(rows, names, table, most=MAX_ROWS_PER_TRAIT) if len(rows) else None


def _best(rows: pd.DataFrame, keys: list[str]) -> Iterator[dict[str, str]]:
    """Yield the keywords that choose the first few genes of `rows` for a plot."""
    for row in rows.drop_duplicates("gene_id").head(_PICTURES).to_dict("records"):
        yield {"gene": row["gene_id"]} | {key: row[key] for key in keys if pd.notna(row[key])}


def _explained(step: Step, hits: pd.DataFrame) -> Section | None:
    rows = hits[hits["trait"] == "dispersion"]
    if rows.empty:
        return None
    reading = (
        "Each column tests the lead variant again: for the mean (p_mean), given cell states "
        "(p_given_state), and with the genotypes' means made equal (p_mean_matched). A hit stands "
        "best where the last two stay near p."
    )
    names = [*LEAD, *(each.name for each in ANSWERS), "pp_shared_with_mean", *GENE, "gene_id"]
    sentences = [*_lines(states_summary(step)), reading]
    title = "What explains the dispersion hits"
    return Section("explained", "Explanations", title, sentences, _listing(rows, names, QTLS))


def _interactions(results: Results, step: Step) -> Section:
    passed = ds.field("qvalue") <= step["options"]["fdr"]
    rows = read(results.path / contexts.FOLDER / contexts.ROWS, None, passed)
    rows, sentences = in_order(rows, ["p_beta", "pvalue"]), []
    for context in step["contexts"]:
        tests = sum(sum(each["tested"].values()) for each in context["contrasts"])
        n = int((rows["context"] == context["name"]).sum())
        sentences.append(
            f"The context {context['name']} is {contexts.DESCRIPTIONS[context['kind']]}: "
            f"{counted(n, 'interaction')} in {counted(tests, 'test')}. {contexts.meaning(context)}"
        )
    best = list(_best(rows.sort_values("p_beta"), ["context", "group", "trait", "variant"]))
    pictures = [
        draw(each, HALF, results, **chosen)
        for chosen in best
        for each in (plot.along_context, plot.effect_by_level)
    ]
    symbols = rows.dropna(subset="symbol").drop_duplicates("gene_id").set_index("gene_id")["symbol"]
    names = [symbols.get(each["gene"], each["gene"]) for each in best]
    return Section(
        "interactions",
        "Contexts",
        "QTLs that depend on a context",
        [*sentences, *["beta is the change in the effect per copy of ALT."] * bool(len(rows))],
        _listing(rows, [*LEAD, "qvalue", *_HIT, *SITE], contexts.INTERACTIONS),
        pictures,
        f"{', then '.join(names)}: each genotype along the context, and the effect in its parts.",
        counted(len(rows), "interaction"),
    )


def _sets(results: Results, step: Step) -> Section | None:
    hits, mapped, n = (
        sum(each[key] for each in step["hits"]) for key in ("hits", "mapped", "sets")
    )
    if not hits:
        return None
    rows = results.credible_sets.drop_duplicates([*finemap.HIT_KEY, "credible_set"])
    rows = in_order(rows.assign(weakness=-rows["neg_log_pvalue"]), ["weakness"])
    sentences = [
        f"{mapped:,} of {counted(hits, 'hit')} have a set of variants that holds a causal one with "
        "95% probability. The table gives each set's likeliest variant, with its probability (pip)."
    ]
    if dropped := step["dropped_sets"]:
        cause = "that foreign RNA or a few extreme donors could have made"
        sentences.append(f"Not shown: {counted(dropped, 'set')} {cause}.")
    names = ["symbol", "variant", "pip", "set_size", "credible_set", *_HIT, "beta", "purity", *SITE]
    return Section(
        "credible-sets",
        "Credible sets",
        "Credible sets",
        sentences,
        _listing(rows, names, finemap.CREDIBLE_SETS),
        [draw(plot.credible_sets, HALF, results, **chosen) for chosen in _best(rows, _HIT)],
        "Each set has a colour, and marks grow with the probability of being causal.",
        counted(n, "credible set"),
    )


def _shared(results: Results, step: Step) -> Section:
    rows = results.coloc.sort_values("pp_h4", ascending=False, ignore_index=True)
    likely = rows[rows["pp_h4"] > LIKELY]
    sentences = [
        f"{study['name']} has {study['matched']:,} of the {counted(study['sites'], 'variant')} "
        f"around the hits. {(likely['gwas'] == study['name']).sum():,} of "
        f"{counted(study['sets'], 'set')} share their causal variant with it (pp_h4 over {LIKELY})."
        for study in step["studies"]
    ]
    sentences.append(
        "pp_h3 is the probability of two distinct variants. Each window is assumed to hold at most "
        "one GWAS signal."
    )
    names = ["symbol", "variant", "pp_h4", "pp_h3", "gwas", *_HIT, "beta", "gwas_beta", "status"]
    return Section(
        "colocalisation",
        "GWAS",
        "Colocalisation with a GWAS",
        sentences,
        _listing(rows, [*names, "n_variants", "chromosome", "position", "gene_id"], coloc.COLOC),
        [
            draw(plot.colocalisation, HALF, results, **each)
            for each in _best(likely, [*_HIT, "gwas"])
        ],
        "The QTL above, and the GWAS below it.",
        f"{len(likely):,} shared with a GWAS",
    )


def _trans(results: Results, step: Step) -> Section:
    passed = ds.field("qvalue") <= step["options"]["fdr"]
    rows = read(results.path / trans.FOLDER / "trans.parquet", None, passed)
    pairs = sum(each["pairs"] for each in step["scans"])
    sentences = [
        f"{counted(len(rows), 'trans hit')} among {counted(pairs, 'pair')} of gene and variant."
    ]
    if len(rows):
        sentences.append(
            "Reads that map to two similar genes turn a cis effect on one into a trans hit for the "
            "other. Rule that out before you believe a hit."
        )
    names = [*LEAD, "qvalue", *GENE, "gene_chromosome", *SITE]
    return Section(
        "trans",
        "Trans",
        "Trans QTLs",
        sentences,
        _listing(in_order(rows, ["qvalue", "pvalue"]), names, trans.LOCI),
        [draw(plot.trans_map, (5.5, 5), results)] if len(rows) else [],
        "A mark is a hit. A column of marks is one locus that moves many genes.",
        counted(len(rows), "trans hit"),
    )


def has_structure(step: Step) -> bool:
    found = step.get("relatedness") or {}
    return any(found.get(key) for key in ("families", "dense", "components", "repeated_samples"))


def _relatives(step: Step) -> Section | None:
    if not has_structure(step):
        return None
    sentences = [*_lines(relatedness_summary(step)), "donors.tsv gives each donor's family."]
    return Section("relatives", "Relatives", "Relatives and ancestry", sentences)


def _foreign(step: Step) -> Section | None:
    if not (sentences := _lines(foreign_summary(step))) or not step["contamination"]["share"]:
        return None
    why = (
        "A droplet also holds RNA from other cells, through which a change in the mean can pass "
        "for one in dispersion. So only the part of an effect that goes beyond this is tested and "
        "reported, and genes with an eQTL often get a dispersion p-value near 1."
    )
    return Section("foreign", "Foreign RNA", "Foreign RNA", [why, " ".join(sentences)])
