"""Time tensorQTL's `map_trans` alone, on the CPU. trans_speed.py runs it in tensorQTL's Python."""

import sys
import time

import numpy as np
import pandas as pd
import torch
from tensorqtl import trans

torch.set_num_threads(1)
folder, threshold = sys.argv[1], float(sys.argv[2])
bed = pd.read_csv(f"{folder}/bulk.bed", sep="\t", index_col=3).iloc[:, 3:]
dosages = pd.DataFrame(np.load(f"{folder}/dosages.npy"), columns=bed.columns)
dosages.index = "v" + dosages.index.astype(str)
covariates = pd.read_csv(f"{folder}/covariates.tsv", sep="\t", index_col=0)

start = time.process_time()
pairs = trans.map_trans(dosages, bed, covariates, pval_threshold=threshold, verbose=False)
seconds = time.process_time() - start
pairs.to_csv(f"{folder}/tensorqtl.csv")
print(seconds)
