"""Which credible sets share their causal variant with a GWAS."""
