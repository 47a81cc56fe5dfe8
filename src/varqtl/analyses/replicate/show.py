"""What the summary, the methods and the commands say of the replication."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from varqtl.analyses.replicate.spec import PROXY_R2, REPLICATION_FDR, STATUSES
from varqtl.analyses.replicate.stats import FEWEST_GENES
from varqtl.wording import Record, aligned, counted, joined, paragraph, some_of, tally

_REASONS = {
    "trait": "it lacks the trait",
    "group": "it has no such group",
    "gene": "it lacks the gene",
    "variant": "it lacks the variant, and there is no proxy",
    "alleles": "its alleles do not fit",
    "no_value": "its row has no value",
    "repeated": "it has several effects",
    "not_read": "it must be given to `varqtl replicate` again",
}


def estimates(rates: Record) -> dict[str, str]:
    """Put a trait's three estimates into words, by name."""
    forms = {"same_sign": ("same sign", "{:.0%} ± {:.0%}"), "pi1": ("π₁", ""), "rb": ("r_b", "")}
    return {
        title: (form or "{:.2f} ± {:.2f}").format(rates[name], rates[f"{name}_se"])
        for name, (title, form) in forms.items()
        if name in rates
    }


def summary(step: Record) -> Iterator[str]:
    for study in step["studies"]:
        read = f" ({counted(study['rows'], 'row')})" if study["rows"] else ""
        yield f"Looked {counted(step['hits'], 'hit')} up in {study['name']}{read}."
        titles = ["same sign", "π₁", "r_b"]
        rows = [
            [
                each["trait"],
                f"{each['n_found']:,} of {each['n_hits']:,}",
                f"{each['n_replicated']:,}",
            ]
            + [estimates(each).get(title, "-") for title in titles]
            for each in study["rates"]
            if each["n_found"]
        ]
        if rows:
            yield from aligned(["trait", "tested there", "replicated", *titles], rows)
        yield from paragraph(remarks(study))


def remarks(study: Record) -> Iterator[str]:
    if statuses := tally({name: study["statuses"].get(name, 0) for name in STATUSES}):
        yield f"In all: {statuses}."
    if study["reasons"]:
        reasons = (f"{n:,} as {_REASONS[reason]}" for reason, n in study["reasons"].items())
        yield f"Not tested: {'; '.join(reasons)}."
    if study["proxies"]:
        yield f"For {study['proxies']:,}, a proxy with r² ≥ {PROXY_R2} stands in for the lead."
    ours, theirs = ({pair[side] for pair in study["pairs"]} for side in (0, 1))
    if len(theirs) == 1 < len(ours):
        yield f"Its one group is set against {len(ours)} of ours."
    elif len(ours) == 1 < len(theirs):
        yield f"Our group is set against each of its {len(theirs)}, so a hit counts that often."
    elif ours - {"all"}:
        pairs = [a if a == b else f"{a} with {b}" for a, b in study["pairs"]]
        yield f"Compared: {some_of(pairs, 'matched group')}."
    if study["selected"]:
        yield (
            "It lists only significant or leading rows. So a hit that is not listed may still be "
            "real there, and π₁ and r_b cannot be estimated."
        )
    elif any(each["n_found"] and "pi1" not in each for each in study["rates"]):
        yield f"π₁ and r_b need the hits of {FEWEST_GENES} genes."
    yield from study["notes"]


def methods(step: Record) -> Iterator[str]:
    yield (
        f"Each hit's lead variant was looked up in {joined(s['name'] for s in step['studies'])}"
        + (
            f", or where it was absent its best proxy (r² ≥ {PROXY_R2})"
            * any(each["proxies"] for each in step["studies"])
        )
        + ". A hit replicated if it had the same sign there, at a false discovery rate of "
        f"{REPLICATION_FDR:.0%} among the hits."
    )
    if any("pi1" in each for study in step["studies"] for each in study["rates"]):
        yield (
            "The share of true effects was estimated by π₁ (λ = 0.5), and the correlation of "
            "effects by r_b (Qi et al. 2018), with standard errors from a jackknife over genes."
        )


def commands(step: Record) -> Iterator[dict[str, Any]]:
    """Yield the keywords of each command behind the step: one for each chain and table in turn."""
    given = step["options"]["studies"].values()
    for (chain, table), own in groupby(given, lambda each: (each["chain"], each["table"])):
        yield {
            "study": {"paths": [path for each in own for path in each["given"] or [None]]},
            "groups": table and {"paths": [table]},
            "chain": chain and {"paths": chain[:1]},
        }
