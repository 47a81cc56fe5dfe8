"""The plot of effect against effect, and the replication's part of the report."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from varqtl.analyses.replicate.show import estimates, remarks
from varqtl.analyses.replicate.spec import REPLICATE, REPLICATION, REPLICATION_RATES
from varqtl.plotting import style
from varqtl.plotting.pictures import draw
from varqtl.plotting.sections import Section, as_sentences, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.results import Results
from varqtl.wording import Record

__all__ = ["replication"]

_COLOURS = {"not_replicated": style.GREY, "replicated": style.BLUE, "opposite": style.VERMILION}
_MOST_BARS, _MOST_PICTURES = 300, 6


def replication(
    results: Source,
    study: str | None = None,
    trait: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each hit's effect in a study against ours, ± 1 standard error. A proxy's mark is hollow.

    The default is the study and trait in which most hits were found, with variance last.
    """
    results = opened(results)
    rows, rates = results.table(REPLICATION), results.table(REPLICATION_RATES)
    names = list(results.folder.require(REPLICATE.name)["options"]["studies"])
    for kind, name in (("study", study), ("trait", trait), ("group", group)):
        if name is not None:
            results.choose(kind, name, names if kind == "study" else list(rows[kind].unique()))
            rows = rows[rows[kind] == name]
    rows, ax = rows[rows["study_beta"].notna()], style.styled(ax, (5.0, 4.2))
    if rows.empty:
        return style.nothing(ax, "Replication", "The study has none of these hits.")
    counts = rows.value_counts(["study", "trait"]).index
    study, trait = min(counts, key=lambda each: each[1] == "variance")  # It repeats the others.
    rows = rows[(rows["study"] == study) & (rows["trait"] == trait)]
    keys, size = {}, 4.5 if len(rows) <= _MOST_BARS else 2.5
    for status, colour in _COLOURS.items():
        own = rows[rows["status"] == status]
        for proxy, some in own.groupby(own["proxy"].notna(), sort=False):
            x, y, face = some["beta"], some["study_beta"], "white" if proxy else colour
            ax.plot(x, y, "o", gid=status, ms=size, color=colour, mfc=face, mew=0.7)
        if len(own):
            name = f"{status.replace('_', ' ')} ({len(own):,})"
            keys[name] = ax.plot([], [], "o", ms=4.5, color=colour)[0]
    ax.axhline(0, color=style.PALE, lw=0.8, zorder=0)
    ax.axvline(0, color=style.PALE, lw=0.8, zorder=0)
    ax.margins(0.1)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # A long bar would otherwise set the scale.
    if len(rows) <= _MOST_BARS:
        errors = {"xerr": rows["se"], "yerr": rows["study_se"].fillna(0), "zorder": 0}
        ax.errorbar(rows["beta"], rows["study_beta"], fmt="none", lw=0.6, c=style.PALE, **errors)
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14), "ncols": 3}
    style.legend(ax, list(keys.values()), list(keys), **below)
    rates = rates[(rates["study"] == study) & (rates["trait"] == trait)]
    rates = rates[rates["group"] == group] if group and len(rates) > 1 else rates.head(1)
    if len(rates) == 1:
        lines = [" ".join(each) for each in estimates(rates.iloc[0].dropna().to_dict()).items()]
        ax.text(0.03, 0.97, "\n".join(lines), transform=ax.transAxes, va="top", size=style.SMALL)
    title = f"{trait.capitalize()} hits" + (f" of {style.literal(group)}" if group else "")
    return style.label(ax, title, "Effect here", f"Effect in {style.literal(study)}")


def sections(results: Results, step: Record) -> Iterator[Section]:
    sentences, shown = [], []
    for study in step["studies"]:
        found = [each for each in study["rates"] if each["n_found"]]
        lines = [
            f"{each['n_replicated']:,} of the {each['n_found']:,} {each['trait']} hits that it has "
            f"replicate ({', '.join(' '.join(pair) for pair in estimates(each).items())})."
            for each in found
        ]
        sentences.append(f"{study['name']}: " + " ".join([*lines, *as_sentences(remarks(study))]))
        shown += [{"study": study["name"], "trait": each["trait"]} for each in found]
    sentences.append(
        "π₁ is the share that a study shows to be real, and so grows with its size. r_b is the "
        "correlation of the true effects, and does not. Both assume that it has none of our donors."
    )
    rows = results.table(REPLICATION)
    rows = rows.sort_values("study_pvalue", key=pd.isna, kind="stable", ignore_index=True)
    names = ["symbol", "status", "beta", "study_beta", "study_pvalue", "study", "trait", "group"]
    names += ["study_group", "variant", "proxy", "reason", "gene_id"]
    replicated = rows[rows["status"] == "replicated"].drop_duplicates(["group", "gene_id", "trait"])
    yield Section(
        "replication",
        "Replication",
        "Replication in other studies",
        sentences,
        short_listing(rows, names, REPLICATION),
        [draw(replication, (5.5, 4.2), results, **each) for each in shown[:_MOST_PICTURES]],
        "A dot is a hit, with each study's effect for our ALT allele in its own units. A hollow "
        "one was found by proxy.",
        f"{len(replicated):,} of {step['hits']:,} hits replicate",
    )
