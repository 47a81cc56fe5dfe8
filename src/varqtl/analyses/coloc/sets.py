"""Which sets stand for a gene's signals: the joint ones, and a group's own where none overlaps."""

import pandas as pd

from varqtl.analyses.coloc.spec import COLOC, COLOCALISE, JOINT_COLOC
from varqtl.analyses.finemap.spec import CREDIBLE_SETS, HIT_KEY
from varqtl.analyses.joint.spec import JOINT_EFFECTS, JOINT_SETS
from varqtl.results import Results

SIGNAL_KEY = ["gene_id", "trait", "signal"]


def joint_signals(results: Results) -> pd.DataFrame:
    """Return the joint signals that have a set, each with its lead and its clearest group."""
    effects = results.table(JOINT_EFFECTS)
    effects["clarity"] = (effects["beta"] / effects["se"]).abs()
    effects["present"] = effects["effect"] == "present"
    best = effects.sort_values(["present", "clarity"], ascending=False).drop_duplicates(SIGNAL_KEY)
    best = best[[*SIGNAL_KEY, "group"]].assign(lead=best["variant"], beta=best["posterior_beta"])
    sets = results.table(JOINT_SETS).drop_duplicates(SIGNAL_KEY)
    return sets[[*SIGNAL_KEY, "symbol", "groups"]].merge(best)


def overlapping_signals(results: Results, rows: pd.DataFrame) -> pd.Series:
    """Return, for each row of a group's own set, the joint signal that overlaps it."""
    key, joint = [*HIT_KEY, "credible_set"], results.table(JOINT_SETS)[[*SIGNAL_KEY, "variant"]]
    own = results.table(CREDIBLE_SETS)
    pairs = own[own["context"].isna()].merge(joint).drop_duplicates(key)
    return rows[key].merge(pairs[[*key, "signal"]], how="left")["signal"]


def one_per_signal(own: pd.DataFrame, joint: pd.DataFrame | None) -> pd.DataFrame:
    """Join the two tables of verdicts. The rows of the joint one have a `signal`."""
    rest = own[own["joint_signal"].isna()].assign(signal=float("nan"), groups=own["group"])
    if joint is None:
        return rest
    return pd.concat([joint.assign(credible_set=joint["signal"]), rest], ignore_index=True)


def verdicts(results: Results) -> pd.DataFrame:
    """Return a folder's verdicts, one for each signal and GWAS."""
    has_joint = JOINT_COLOC.file in results.folder.require(COLOCALISE.name)["files"]
    return one_per_signal(results.table(COLOC), results.table(JOINT_COLOC) if has_joint else None)


def by_group(results: Results) -> pd.DataFrame:
    """Return those verdicts once for each group in which their signal acts."""
    rows = verdicts(results)
    if not (joint := rows["signal"].notna()).any():
        return rows
    acts = results.table(JOINT_EFFECTS).query("effect == 'present'")[[*SIGNAL_KEY, "group"]]
    return pd.concat([rows[joint].drop(columns="group").merge(acts), rows[~joint]])
