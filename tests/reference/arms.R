# Writes arms.json: three arms, which are the regions of cohort.csv. From here: Rscript arms.R
# The weighting estimators are written out in plain R, with errors from their stacked equations.

d <- read.csv("cohort.csv")
d$region <- factor(d$region, c("north", "east", "south"))
covariates <- c("age", "severity", "smoker", "visits")
X <- cbind(1, scale(d[covariates]))
I <- model.matrix(~ region - 1, d)
Y <- d$Y
p <- ncol(X)
fits <- list()

record <- function(label, arm, estimate, se, ...) {
  name <- levels(d$region)[arm]
  fits[[label]][[name]] <<- lapply(list(estimate = estimate, se = se, ...), unname)
}
newton <- function(equations, start) {
  total <- function(theta) colSums(equations(theta))
  for (i in 1:8) start <- start - solve(numDeriv::jacobian(total, start), total(start))
  start
}
# The first two unknowns are the means of an arm and of the control.
record_stacked <- function(label, arm, equations, nuisance, link = identity) {
  theta <- newton(equations, c(0.3, 0.3, nuisance))
  bread <- solve(numDeriv::jacobian(function(t) colSums(equations(t)), theta))
  covariance <- bread %*% crossprod(equations(theta)) %*% t(bread)
  contrast <- function(t) link(t[1]) - link(t[2])
  slope <- numDeriv::grad(contrast, theta)
  record(label, arm, contrast(theta), sqrt(drop(slope %*% covariance %*% slope)))
}

chances <- function(a) proportions(exp(cbind(0, X %*% matrix(a, p))), 1)
scores <- function(a) cbind(X * (I - chances(a))[, 2], X * (I - chances(a))[, 3])
start <- nnet::multinom(d$region ~ X - 1, trace = FALSE, reltol = 1e-14)
a <- newton(scores, c(t(coef(start))))
stopifnot(max(abs(chances(a) - fitted(start))) < 1e-6)
b <- c(sapply(1:3, function(k) coef(lm.wfit(X, Y, I[, k]))))
normal_equations <- function(q) do.call(cbind, lapply(1:3, function(k) X * I[, k] * (Y - q[, k])))

for (arm in 2:3) {
  pair <- c(arm, 1)
  hajek <- function(tilt, y = Y) function(t) {
    g <- chances(t[-(1:2)])
    cbind((tilt(g) * I / g)[, pair] * outer(y, t[1:2], "-"), scores(t[-(1:2)]))
  }
  record_stacked("ipw", arm, hajek(function(g) 1), a)
  record_stacked("ipw_att", arm, hajek(function(g) g[, arm]), a)
  record_stacked("ipw_log_odds_ratio", arm, hajek(function(g) 1, d$event), a, qlogis)
  record_stacked("overlap_weights", arm, hajek(function(g) 1 / rowSums(1 / g)), a)

  augmented <- function(is_att) function(t) {
    a <- t[2 + seq_along(a)]
    g <- chances(a)
    q <- X %*% matrix(tail(t, 3 * p), p)
    h <- if (is_att) I[, arm] else 1
    w <- I / g * if (is_att) g[, arm] else 1
    cbind(h * sweep(q[, pair], 2, t[1:2]) + (w * (Y - q))[, pair], scores(a), normal_equations(q))
  }
  record_stacked("aipw", arm, augmented(FALSE), c(a, b))
  record_stacked("aipw_att", arm, augmented(TRUE), c(a, b))

  record_stacked("g_computation", arm, function(t) {
    q <- X %*% matrix(t[-(1:2)], p)
    cbind(sweep(q[, pair], 2, t[1:2]), normal_equations(q))
  }, b)
  Z <- cbind(X, I[, 2:3])
  record_stacked("g_computation_pooled", arm, function(t) {
    q <- sapply(pair, function(k) plogis(cbind(X, k == 2, k == 3) %*% t[-(1:2)]))
    cbind(sweep(q, 2, t[1:2]), Z * drop(d$event - plogis(Z %*% t[-(1:2)])))
  }, coef(glm.fit(Z, d$event, family = binomial())))
  record_stacked("entropy_balancing", arm, function(t) {
    w <- I[, pair] * exp(X %*% matrix(t[-(1:2)], p))
    cbind(w * outer(Y, t[1:2], "-"), X * (w[, 1] - 1), X * (w[, 2] - 1))
  }, rep(c(1, numeric(p - 1)), 2))

  welch <- t.test(Y[I[, arm] == 1], Y[I[, 1] == 1])
  record("welch", arm, -diff(welch$estimate), welch$stderr, p_value = welch$p.value)
  linear <- lm(reformulate(c("region", covariates), "Y"), d)
  record("ols", arm, coef(linear)[arm], sqrt(sandwich::vcovHC(linear, "HC3")[arm, arm]))
  cr2 <- sandwich::vcovCL(linear, d$clinic, type = "HC2")
  record("ols_cr2", arm, coef(linear)[arm], sqrt(cr2[arm, arm]))
}
jsonlite::write_json(fits, "arms.json", auto_unbox = TRUE, digits = I(12), pretty = TRUE)
