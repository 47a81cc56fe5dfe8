# Test each gene's interaction with glmmTMB: Rscript context_peers.R IN.csv OUT.csv
arguments <- commandArgs(trailingOnly = TRUE)
library(glmmTMB)

test_one <- function(cells) {
  seconds <- system.time(
    fit <- suppressWarnings(glmmTMB(
      count ~ dosage * context + offset(log(size)) + (context || donor),
      family = nbinom2, data = cells
    ))
  )
  c(z = summary(fit)$coefficients$cond["dosage:context", "z value"], seconds = sum(seconds[1:2]))
}

cells <- read.csv(arguments[1])
write.csv(do.call(rbind, lapply(split(cells, cells$gene), test_one)), arguments[2], row.names = FALSE)
