# Usage: Rscript simdesign_r_methods.R r_methods.R REPLICATES CORES SIZE...
suppressPackageStartupMessages(library(SimDesign))
args <- commandArgs(trailingOnly = TRUE)
source(args[1])
counts <- as.integer(args[-1])

Generate <- function(condition, fixed_objects) law(condition$n)
Analyse <- function(condition, dat, fixed_objects) {
  unlist(list(crude = crude(dat), adjusted = adjusted(dat), weighted = weighted(dat)))
}
Summarise <- function(condition, results, fixed_objects) {
  estimate <- as.matrix(results[, c(1, 3, 5)]); se <- as.matrix(results[, c(2, 4, 6)])
  c(bias = bias(estimate, 1), rmse = RMSE(estimate, 1), coverage = colMeans(abs(estimate - 1) <= qnorm(0.975) * se))
}

print(runSimulation(createDesign(n = counts[-(1:2)]), replications = counts[1], generate = Generate,
                    analyse = Analyse, summarise = Summarise, parallel = counts[2] > 1,
                    ncores = counts[2], save = FALSE, verbose = FALSE))
