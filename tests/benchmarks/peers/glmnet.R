# Prints the CPU-milliseconds of the 15 penalised fits of one cross-fitted AIPW at n = 500: five of
# the propensity and ten of the outcome, each with 5 folds and glmnet's own path of 100 penalties.

suppressMessages(library(glmnet))
set.seed(1)
draw <- function(p, n = 500) {
  X <- matrix(rnorm(n * p), n) %*% chol(0.5^abs(outer(1:p, 1:p, "-")))
  A <- rbinom(n, 1, plogis(0.5 * X[, 1]))
  Y <- A + drop(X[, 1:3] %*% c(1, 0.5, 0.25)) + rnorm(n)
  list(X = X, A = A, Y = Y, fold = sample(rep(1:5, length.out = n)))
}
cross_fit <- function(d, alpha) {
  for (k in 1:5) {
    train <- d$fold != k
    cv.glmnet(d$X[train, ], d$A[train], family = "binomial", alpha = alpha, nfolds = 5)
    for (arm in 0:1) {
      rows <- train & d$A == arm
      cv.glmnet(d$X[rows, ], d$Y[rows], alpha = alpha, nfolds = 5)
    }
  }
}
cross_fit(draw(5), 1)
alphas <- c(lasso = 1, ridge = 0)
for (name in names(alphas)) for (p in as.integer(commandArgs(TRUE))) {
  sets <- replicate(3, draw(p), simplify = FALSE)
  seconds <- system.time(for (d in sets) cross_fit(d, alphas[[name]]))
  cat(name, p, 1000 * sum(seconds[c("user.self", "sys.self")]) / length(sets), "\n")
}
