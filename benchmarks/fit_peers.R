# Fit each sample of a table with pscl or glmmTMB: Rscript fit_peers.R PACKAGE IN.csv OUT.csv
arguments <- commandArgs(trailingOnly = TRUE)

fitters <- list(
  pscl = function(cells) {
    fit <- pscl::zeroinfl(count ~ 1 + offset(log(size)) | 1, data = cells, dist = "negbin")
    c(exp(fit$coefficients$count), 1 / fit$theta, plogis(fit$coefficients$zero))
  },
  glmmTMB = function(cells) {
    fit <- glmmTMB::glmmTMB(
      count ~ 1 + offset(log(size)),
      ziformula = ~1, family = glmmTMB::nbinom2, data = cells
    )
    effects <- glmmTMB::fixef(fit)
    c(exp(effects$cond), 1 / sigma(fit), plogis(effects$zi))
  }
)

fit_one <- function(cells) {
  start <- proc.time()
  estimates <- tryCatch(
    suppressWarnings(fitters[[arguments[1]]](cells)),
    error = function(error) rep(NA_real_, 3)
  )
  seconds <- sum((proc.time() - start)[c("user.self", "sys.self")])
  setNames(c(estimates, seconds), c("mu", "phi", "pi", "seconds"))
}

cells <- read.csv(arguments[2])
samples <- split(cells, cells$sample)
invisible(fit_one(samples[[1]])) # loads the package before any timing counts
write.csv(do.call(rbind, lapply(samples, fit_one)), arguments[3], row.names = FALSE)
