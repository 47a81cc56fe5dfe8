"""Print the CPU seconds a pair of memento's test of correlations, given a file of a few genes."""

import sys
import time

import anndata
import memento

cells = anndata.read_h5ad(sys.argv[1])
cells.obs["capture_rate"] = 0.1
dosages = cells.obs.groupby("donor", observed=True)[["dosage"]].first()
memento.setup_memento(cells, q_column="capture_rate", trim_percent=1)
memento.create_groups(cells, label_columns=["donor"])
memento.compute_1d_moments(cells, min_perc_group=0.7)
pairs = [(cells.var_names[0], other) for other in cells.var_names[-3:]]
treatment = dosages.loc[memento.get_groups(cells)["donor"]]
start = time.process_time()
memento.compute_2d_moments(cells, pairs)
memento.ht_2d_moments(cells, treatment=treatment, num_boot=1000, verbose=0, num_cpus=1)
seconds = time.process_time() - start
assert memento.get_2d_ht_result(cells)["corr_pval"].notna().all()
print(seconds / len(pairs))
