# Rscript mice.R FITS METHOD ITERATIONS INCOMPLETE...: the CPU seconds of imputing, fitting and pooling once.
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
draw <- function(n = 500) {
  X <- rnorm(n)
  d <- data.frame(X, Z = rnorm(n, 0.5 * X), B = rbinom(n, 1, plogis(X)))
  d$Y <- rnorm(n, d$X + d$Z + d$B)
  d$B <- factor(d$B)
  for (name in arguments[-(1:3)]) d[runif(n) < 0.3, name] <- NA
  d
}
analyse <- function(d) {
  methods <- c(arguments[2], "logreg", "polyreg", "polr")
  imputed <- mice(d, 20, defaultMethod = methods, maxit = as.integer(arguments[3]), printFlag = FALSE)
  pool(with(imputed, lm(Y ~ X + Z + B)))
}
set.seed(1)
tables <- replicate(as.integer(arguments[1]), draw(), simplify = FALSE)
invisible(analyse(draw()))
cat(sum(system.time(lapply(tables, analyse))[1:2]) / length(tables))
