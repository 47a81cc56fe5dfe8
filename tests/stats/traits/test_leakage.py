import numpy as np
import pandas as pd
import pytest

from varqtl.stats.traits.leakage import leak_fields


@pytest.mark.parametrize("n_groups", [2, 4])
def test_each_source_is_the_donors_own_rate_in_other_groups(n_groups):
    rng = np.random.default_rng(0)
    units = pd.DataFrame(np.argwhere(rng.random((n_groups, 9)) < 0.8), columns=["group", "donor"])
    units["size"] = rng.uniform(50, 150, len(units))
    molecules = rng.poisson(rng.lognormal(3, 1, (5, n_groups))[:, units["group"]]).astype(float)
    found = leak_fields(molecules, *(units[c].to_numpy() for c in ("size", "donor", "group")), 0.05)
    assert len(found) == min(n_groups, 3)
    for gene, counts in enumerate(molecules):
        sums = units.assign(y=counts).groupby("group").sum()
        averages = (sums["y"] / sums["size"]).sort_values(ascending=False)
        for unit in units.itertuples():
            own = units.assign(y=counts).query("donor == @unit.donor").set_index("group")
            rates = [0.05 * own["y"].drop(unit.group).sum() / own["size"].sum()]
            others = averages.drop(unit.group)[:2]
            rates += list((own["y"] / own["size"]).reindex(others.index).fillna(others))
            expected = np.array(rates) / averages[unit.group]
            assert [each[gene, unit.Index] for each in found.values()] == pytest.approx(expected)
