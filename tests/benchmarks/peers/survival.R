# Prints the CPU-milliseconds that each fit takes, on data that are drawn beforehand.

library(survival)
set.seed(1)
draw <- function(n = 500) {
  X1 <- rnorm(n)
  X2 <- rnorm(n)
  A <- rbinom(n, 1, plogis(0.5 * X1))
  T <- rexp(n, exp(-0.5 * A + 0.3 * X1 + 0.3 * X2))
  C <- rexp(n, 0.3)
  data.frame(X1, X2, A, time = pmin(T, C), event = T <= C)
}
sets <- replicate(300, draw(), simplify = FALSE)
fits <- list(
  cox = function(d) coxph(Surv(time, event) ~ A + X1 + X2, d),
  kaplan_meier = function(d) summary(survfit(Surv(time, event) ~ A, d), times = 1),
  log_rank = function(d) survdiff(Surv(time, event) ~ A, d),
  weibull = function(d) survreg(Surv(time, event) ~ A + X1 + X2, d)
)
for (name in names(fits)) {
  for (d in sets[1:10]) fits[[name]](d)
  seconds <- system.time(for (d in sets) fits[[name]](d))
  cat(name, 1000 * sum(seconds[c("user.self", "sys.self")]) / length(sets), "\n")
}
