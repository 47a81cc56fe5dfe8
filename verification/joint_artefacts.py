"""Borrowing brings back nothing that the scan removed, and needs no donor to be in every group."""

import tempfile
from dataclasses import replace
from pathlib import Path

import varqtl
from verification.cell_types import Design, cohort_of
from verification.findings import Finding

SMALL = Design(genes=300, types=8, cells=400)
PLAIN = {"contamination": 0}
# Each with the options that switch its protection off.
CASES = {
    "leakage": (replace(SMALL, leaky=True, effect=0.3, patterns=(0.4, 0.3, 0.3, 0)), PLAIN),
    "pooled droplets": (replace(SMALL, pooled=True, effect=0.6, molecules=(2, 10)), PLAIN),
    "sibships of 4": (replace(SMALL, sibs=4, with_eqtl=0.3), {"kinship": "none"}),
    "donors and genes missing": (replace(SMALL, overlap=0.6, untested=0.25), None),
    "no donor in two types": (replace(SMALL, types=4, donors=358, overlap=0), None),
}


def _calls(cohort, results):
    found = cohort.judge(cohort.numbered(results.joint_genes), cohort.numbered(results.joint))
    found["dispersion"] = results.joint_genes.query("trait == 'dispersion'")["signals"].gt(0).sum()
    return found


def _scans(design, settings, options, number=0):
    """Return one cohort's calls under each of the `options`."""
    design = replace(design, types=3, cells=60) if settings.tiny else design
    cohort, threads = cohort_of(design, settings, number), settings.threads
    with tempfile.TemporaryDirectory() as folder:
        files = cohort.write(Path(folder))
        scan = {key: files.pop(key, None) for key in ("genotypes", "genes", "kinship")}
        scan |= {"traits": "mean,dispersion", "permutations": 100, "no_report": True}
        fits = varqtl.fit(**files, model="nb", out=f"{folder}/fits", threads=threads)
        return [
            _calls(cohort, varqtl.map(fits, **scan | own, out=f"{folder}/{n}", threads=threads))
            for n, own in enumerate(options)
        ]


def _holds(found):
    return found[["false pairs", "false genes"]].max() <= 0.06 and found["dispersion"] <= 1


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    columns = {"true pairs": "{pairs:,.0f}", "false pairs": "{false pairs:.1%}"}
    columns |= {"false genes": "{false genes:.1%}", "dispersion genes": "{dispersion:.0f}"}
    for name, (design, off) in settings.grid(*CASES.items()):
        options = [off, {}] if off else [{}]
        found, mark = _scans(design, settings, options), ""
        if not settings.tiny and not _holds(found[-1]):
            fresh = [_scans(design, settings, options, number) for number in range(1, 5)]
            found, mark = [sum(own) / len(own) for own in zip(*fresh, strict=True)], " \\*"
        rows.append(
            {"cohort": name + mark}
            | {key: " → ".join(map(text.format_map, found)) for key, text in columns.items()}
        )
        verdicts.append(_holds(found[-1]))
    return Finding(rows, all(verdicts))
