# CPU milliseconds a fit, on 20 unequal clusters. The data are drawn beforehand, and not timed.
set.seed(1)
trial <- function() {
  site <- rep(1:20, 1 + rpois(20, 24))
  A <- sample(rep(0:1, 10))[site]
  W <- rnorm(length(site))
  Y <- rnorm(length(site), 0.3 * A + W + rnorm(20, 0, 0.3)[site])
  data.frame(site, A, W, Y, B = as.integer(Y > 0))
}
trials <- replicate(100, trial(), simplify = FALSE)
gee <- function(formula, family) {
  function(d) summary(geepack::geeglm(formula, family, d, id = site, corstr = "exchangeable"))
}
fits <- list(
  mixed_model = function(d) summary(lmerTest::lmer(Y ~ A + W + (1 | site), d)),
  linear_gee = gee(Y ~ A + W, gaussian),
  logistic_gee = gee(B ~ A + W, binomial)
)
for (name in names(fits)) {
  suppressMessages(fits[[name]](trials[[1]]))
  time <- system.time(suppressMessages(lapply(trials, fits[[name]])))
  cat(name, 1000 * (time[["user.self"]] + time[["sys.self"]]) / length(trials), "\n")
}
