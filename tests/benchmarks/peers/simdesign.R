# Usage: Rscript simdesign.R REPLICATES CORES SIZE...
# Five ATE estimators. Each replicate fits one logit, two per-arm lm and one TMLE fluctuation.
suppressPackageStartupMessages(library(SimDesign))
args <- as.integer(commandArgs(trailingOnly = TRUE))
stopifnot(length(args) >= 3, args >= 1)

# The W3 term is the same in both arms, so the true effect is two one-dimensional integrals.
normal_mean <- function(f) integrate(function(w) f(w) * dnorm(w), -Inf, Inf, rel.tol = 1e-12)$value
truth <- 0.5 * (normal_mean(function(w) plogis(-5 * (w - 1))) - normal_mean(function(w) plogis(3 * (w + 0.5))))

Design <- createDesign(n = args[-(1:2)])

Generate <- function(condition, fixed_objects) {
  n <- condition$n
  W1 <- rnorm(n); W2 <- rnorm(n); W3 <- rnorm(n)
  V1 <- rbinom(n, 1, 1 / 3); V2 <- rbinom(n, 1, 1 / 2)
  A <- rbinom(n, 1, pmin(pmax(plogis(0.8 * W1), 0.01), 0.99))
  mu <- 0.5 * plogis(-5 * A * (W1 - 1) + 3 * (1 - A) * (W2 + 0.5)) + 0.5 * plogis(W3)
  data.frame(W1, W2, W3, V1, V2, A, Y = rnorm(n, mu, 1 / 25))
}

Analyse <- function(condition, dat, fixed_objects) {
  A <- dat$A; Y <- dat$Y; n <- nrow(dat)
  se <- function(influence) sd(influence) / sqrt(n)
  ps <- glm(A ~ W1 + W2 + W3 + V1 + V2, binomial, dat)
  X <- model.matrix(ps)
  g_raw <- fitted(ps)
  g <- pmin(pmax(g_raw, 0.01), 0.99)
  q1 <- predict(lm(Y ~ W1 + W2 + W3 + V1 + V2, dat, subset = A == 1), dat)
  q0 <- predict(lm(Y ~ W1 + W2 + W3 + V1 + V2, dat, subset = A == 0), dat)
  h1 <- A / g; h0 <- (1 - A) / (1 - g)

  dim_est <- mean(Y[A == 1]) - mean(Y[A == 0])
  dim_se <- sqrt(var(Y[A == 1]) / sum(A) + var(Y[A == 0]) / sum(1 - A))

  # g-computation and IPW: sandwich SEs that allow for the fitted coefficients
  ols_term <- function(arm, q) arm * (Y - q) * drop(X %*% solve(crossprod(X * arm), colSums(X)))
  gcomp_se <- se(q1 - q0 + ols_term(A, q1) - ols_term(1 - A, q0))

  m1 <- weighted.mean(Y, h1); m0 <- weighted.mean(Y, h0)
  u1 <- h1 * (Y - m1) / mean(h1); u0 <- h0 * (Y - m0) / mean(h0)
  slope <- crossprod(X, (u1 * (1 - g) + u0 * g) * (g == g_raw))
  ipw_se <- se(u1 - u0 - (A - g_raw) * drop(X %*% solve(crossprod(X, X * g_raw * (1 - g_raw)), slope)))

  aipw <- q1 - q0 + h1 * (Y - q1) - h0 * (Y - q0)

  # TMLE: logistic fluctuation of Y rescaled to [0, 1], one clever covariate per arm
  lo <- min(Y); span <- max(Y) - lo
  to_logit <- function(q) qlogis(pmin(pmax((q - lo) / span, 0.0005), 0.9995))
  l1 <- to_logit(q1); l0 <- to_logit(q0)
  eps <- glm.fit(cbind(h1, h0), (Y - lo) / span, offset = A * l1 + (1 - A) * l0,
                 family = quasibinomial(), start = c(0, 0))$coefficients
  s1 <- lo + span * plogis(l1 + eps[1] / g); s0 <- lo + span * plogis(l0 + eps[2] / (1 - g))

  c(est = c(dim = dim_est, gcomp = mean(q1 - q0), ipw = m1 - m0, aipw = mean(aipw), tmle = mean(s1 - s0)),
    se = c(dim = dim_se, gcomp = gcomp_se, ipw = ipw_se, aipw = se(aipw),
           tmle = se(s1 - s0 + h1 * (Y - s1) - h0 * (Y - s0))))
}

Summarise <- function(condition, results, fixed_objects) {
  est <- as.matrix(results[, 1:5]); se <- as.matrix(results[, 6:10])
  colnames(est) <- sub("est.", "", colnames(est), fixed = TRUE)
  c(bias = bias(est, parameter = fixed_objects$truth),
    rmse = RMSE(est, parameter = fixed_objects$truth),
    coverage = colMeans(abs(est - fixed_objects$truth) <= qnorm(0.975) * se))
}

res <- runSimulation(Design, replications = args[1], generate = Generate, analyse = Analyse, summarise = Summarise,
                     fixed_objects = list(truth = truth), seed = 100 + seq_len(nrow(Design)),
                     parallel = args[2] > 1, ncores = args[2], save = FALSE, verbose = FALSE)

methods <- c("dim", "gcomp", "ipw", "aipw", "tmle")
long <- function(measure) c(t(res[paste(measure, methods, sep = ".")]))
cat(sprintf("true ATE %.10f\n", truth))
print(data.frame(n = rep(res$n, each = 5), estimator = methods, bias = long("bias"), rmse = long("rmse"),
                 coverage = long("coverage")), digits = 4, row.names = FALSE)
