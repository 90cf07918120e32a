# Writes values.json: what R gives on the CSV files of this folder. From here: Rscript compute.R
# Each value names its `source`: a package, or "plain R" where the formula is written out below.

packages <- c("sandwich", "clubSandwich", "Matching", "tmle", "SimDesign", "numDeriv", "jsonlite")
d <- read.csv("cohort.csv", stringsAsFactors = TRUE)
covariates <- c("age", "severity", "smoker", "visits", "region")
W <- model.matrix(reformulate(covariates), d)
A <- d$A
n <- nrow(d)
tight <- glm.control(epsilon = 1e-14, maxit = 100)
fits <- list()

record <- function(label, source, estimate, se, ...) {
  fits[[label]] <<- lapply(list(source = source, estimate = estimate, se = se, ...), unname)
}

# Means and regressions -----------------------------------------------------------------------

record_t_test <- function(label, test, estimate) {
  record(
    label, "t.test", estimate, test$stderr,
    lower = test$conf.int[1], upper = test$conf.int[2], p_value = test$p.value
  )
}
difference <- mean(d$Y[A == 1]) - mean(d$Y[A == 0])
record_t_test("welch", t.test(d$Y[A == 1], d$Y[A == 0]), difference)
record_t_test("student", t.test(d$Y[A == 1], d$Y[A == 0], var.equal = TRUE), difference)
record_t_test("mean", t.test(d$severity), mean(d$severity))

record_term <- function(label, source, model, covariance, df, term = "A") {
  estimate <- coef(model)[[term]]
  se <- sqrt(covariance[term, term])
  half_width <- qt(0.975, df) * se
  record(
    label, source, estimate, se, lower = estimate - half_width, upper = estimate + half_width,
    p_value = 2 * pt(-abs(estimate / se), df)
  )
}
adjusted <- function(response, treatment = "A") reformulate(c(treatment, covariates), response)

linear <- lm(adjusted("Y"), d)
record_term("ols_classical", "lm", linear, vcov(linear), df.residual(linear))
for (type in c("HC0", "HC1", "HC2", "HC3")) {
  covariance <- sandwich::vcovHC(linear, type)
  record_term(paste0("ols_", tolower(type)), "sandwich", linear, covariance, df.residual(linear))
}
cluster_df <- length(unique(d$clinic)) - 1
by_clinic <- sandwich::vcovCL(linear, d$clinic, type = "HC1")
record_term("ols_cluster", "sandwich", linear, by_clinic, cluster_df)
of_dose <- lm(adjusted("Y", "dose"), d)
record_term("ols_dose", "sandwich", of_dose, sandwich::vcovHC(of_dose), df.residual(of_dose), "dose")

curved <- lm(Y ~ A + severity + I(severity^2) + A:severity + region, d)
terms <- c(
  intercept = "(Intercept)", square = "I(severity^2)", product = "A:severity", level = "regionsouth"
)
for (name in names(terms)) {
  label <- paste0("linear_", name)
  record_term(label, "lm", curved, vcov(curved), df.residual(curved), terms[[name]])
}

# glm's covariance uses the weights from before its last step, so it is started at the optimum.
exact_glm <- function(formula, family) {
  glm(formula, family, d, start = coef(glm(formula, family, d, control = tight)), control = tight)
}
glms <- list(
  logistic = exact_glm(adjusted("event"), binomial), poisson = exact_glm(adjusted("count"), poisson)
)
for (family in names(glms)) {
  model <- glms[[family]]
  record_term(paste0(family, "_classical"), "glm", model, vcov(model), Inf)
  record_term(paste0(family, "_robust"), "sandwich", model, sandwich::sandwich(model), Inf)
  record_term(paste0(family, "_hc3"), "sandwich", model, sandwich::vcovHC(model, "HC3"), Inf)
  by_clinic <- sandwich::vcovCL(model, d$clinic, type = "HC0")
  record_term(paste0(family, "_cluster"), "sandwich", model, by_clinic, cluster_df)
}

record_cr2 <- function(label, model, term = "A") {
  covariance <- clubSandwich::vcovCR(model, d$clinic, "CR2")
  df <- clubSandwich::coef_test(model, covariance, coefs = term)$df_Satt
  record_term(label, "clubSandwich", model, covariance, df, term)
}
record_cr2("ols_cr2", linear)
record_cr2("difference_in_means_cr2", lm(Y ~ A, d))
record_cr2("mean_cr2", lm(Y ~ 1, d), "(Intercept)")
record_cr2("logistic_cr2", glm(adjusted("event"), binomial, d, control = tight))
record_cr2("poisson_cr2", glm(adjusted("count"), poisson, d, control = tight))
# A term of one clinic's own makes I - H singular there.
own_term <- c("A", "severity", "I(clinic == 20)", "I(clinic == 25)")
record_cr2("linear_cr2_singular", lm(reformulate(own_term, "Y"), d))
record_cr2("poisson_cr2_singular", glm(reformulate(own_term, "count"), poisson, d, control = tight))

# Weighting and standardisation, by stacked estimating equations (Stefanski and Boos, 2002) -------

# A model's coefficients, and from any coefficients its means and its rows' scores.
nuisance <- function(y, X, family, rows = rep(1, n)) {
  # Derivatives are by the complex step, and R's own inverse logit takes no complex numbers.
  inverse_link <- if (family$link == "logit") function(eta) 1 / (1 + exp(-eta)) else identity
  mean_at <- function(beta, at = X) inverse_link(drop(at %*% beta))
  list(
    beta = glm.fit(X, y, rows, family = family, control = tight)$coefficients,
    mean_at = mean_at,
    score = function(beta) rows * (y - mean_at(beta)) * X
  )
}

# Each arm's mean mu solves mean(top - mu * bottom) = 0, where `arms(g, q1, q0)` gives the two
# columns of each. With `is_stacked`, the error allows for fitting g, q1 and q0.
record_arms <- function(label, y, arms, contrast = function(mu) mu[1] - mu[2], is_stacked = TRUE,
                        is_pooled = FALSE, divisor = n) {
  family <- if (all(y %in% 0:1)) binomial() else gaussian()
  models <- list(g = nuisance(A, W, binomial()))
  if (is_pooled) {
    models$q <- nuisance(y, cbind(W, A), family)
  } else {
    models$q1 <- nuisance(y, W, family, A)
    models$q0 <- nuisance(y, W, family, 1 - A)
  }
  betas <- lapply(models, `[[`, "beta")
  arms_at <- function(b) {
    g <- models$g$mean_at(b$g)
    if (is_pooled) {
      return(arms(g, models$q$mean_at(b$q, cbind(W, 1)), models$q$mean_at(b$q, cbind(W, 0))))
    }
    arms(g, models$q1$mean_at(b$q1), models$q0$mean_at(b$q0))
  }
  equations <- function(theta) {
    b <- if (is_stacked) relist(theta[-(1:2)], betas) else betas
    parts <- arms_at(b)
    target <- parts$top - sweep(parts$bottom, 2, theta[1:2], `*`)
    if (!is_stacked) return(target)
    do.call(cbind, c(list(target), Map(function(model, beta) model$score(beta), models, b)))
  }
  mu <- with(arms_at(betas), colSums(top) / colSums(bottom))
  theta <- if (is_stacked) c(mu, unlist(betas)) else mu
  influence <- influence_of(equations, theta)[, 1:2] %*% numDeriv::grad(contrast, mu)
  record(label, "plain R", contrast(mu), sqrt(sum(influence^2) / (n * divisor)))
}

# Each row's influence on the solution `theta` of mean(equations(theta)) = 0.
influence_of <- function(equations, theta) {
  slopes <- numDeriv::jacobian(function(x) colMeans(equations(x)), theta, method = "complex")
  -equations(theta) %*% t(solve(slopes))
}

everyone <- matrix(1, n, 2)
treated <- cbind(A, A)
weights_for <- function(g, tilt = 1) tilt * cbind(A / g, (1 - A) / (1 - g))
standardised <- function(whom) function(g, q1, q0) list(top = whom * cbind(q1, q0), bottom = whom)
hajek <- function(y, tilt = function(g) 1) {
  function(g, q1, q0) list(top = weights_for(g, tilt(g)) * y, bottom = weights_for(g, tilt(g)))
}
augmented <- function(y, whom = everyone, tilt = function(g) 1) {
  function(g, q1, q0) {
    q <- cbind(q1, q0)
    list(top = whom * q + weights_for(g, tilt(g)) * (y - q), bottom = whom)
  }
}
overlap <- function(g) g * (1 - g)

Y <- d$Y
record_arms("g_computation_ate", Y, standardised(everyone))
record_arms("g_computation_att", Y, standardised(treated))
record_arms("g_computation_pooled", d$event, standardised(everyone), is_pooled = TRUE)
record_arms("ipw_ate", Y, hajek(Y))
record_arms("ipw_att", Y, hajek(Y, identity))
horvitz_thompson <- function(g, q1, q0) list(top = weights_for(g) * Y, bottom = everyone)
record_arms("ipw_unnormalised", Y, horvitz_thompson)
record_arms("overlap_weights", Y, hajek(Y, overlap))
record_arms("aipw_ate", Y, augmented(Y), is_stacked = FALSE)
record_arms("aipw_ddof1", Y, augmented(Y), is_stacked = FALSE, divisor = n - 1)
record_arms("aipw_pooled", Y, augmented(Y), is_stacked = FALSE, is_pooled = TRUE)
record_arms("aipw_sandwich", Y, augmented(Y))
record_arms("aipw_att", Y, augmented(Y, treated, identity), is_stacked = FALSE)
record_arms("aipw_att_sandwich", Y, augmented(Y, treated, identity))

contrasts <- list(
  mean_treated = function(mu) mu[1],
  mean_control = function(mu) mu[2],
  log_risk_ratio = function(mu) log(mu[1] / mu[2]),
  log_odds_ratio = function(mu) qlogis(mu[1]) - qlogis(mu[2])
)
for (name in names(contrasts)) {
  contrast <- contrasts[[name]]
  record_arms(paste0("g_computation_", name), d$event, standardised(everyone), contrast)
  record_arms(paste0("ipw_", name), d$event, hajek(d$event), contrast)
  record_arms(paste0("aipw_", name), d$event, augmented(d$event), contrast, is_stacked = FALSE)
}

g <- fitted(glm(reformulate(covariates, "A"), binomial, d, control = tight))
weighted <- lm(Y ~ A, weights = rowSums(weights_for(g)))
record_term("ipw_weights_known", "sandwich", weighted, sandwich::sandwich(weighted), Inf)

# Robinson's regression of residuals on residuals.
record_partially_linear <- function(label, treatment_residual) {
  outcome_residual <- resid(lm(Y ~ W - 1))
  model <- lm(outcome_residual ~ treatment_residual - 1)
  record_term(label, "sandwich", model, sandwich::sandwich(model), Inf, "treatment_residual")
}
record_partially_linear("partially_linear", A - g)
record_partially_linear("partially_linear_dose", resid(lm(d$dose ~ W - 1)))

# Entropy balancing: in each arm, weights exp(W lambda) with the target's totals of W.
record_entropy_balancing <- function(label, whom) {
  X <- cbind(1, scale(W[, -1]))
  weights_at <- function(lambda, rows) rows * exp(drop(X %*% lambda))
  balanced <- function(rows) {
    lambda <- numeric(ncol(X))
    for (step in 1:50) {
      w <- weights_at(lambda, rows)
      lambda <- lambda - solve(crossprod(X, w * X), colSums((w - whom) * X))
    }
    c(weighted.mean(Y, weights_at(lambda, rows)), lambda)
  }
  influence <- function(rows) {
    equations <- function(theta) {
      w <- weights_at(theta[-1], rows)
      cbind(w * (Y - theta[1]), (w - whom) * X)
    }
    influence_of(equations, balanced(rows))[, 1]
  }
  se <- sqrt(sum((influence(A) - influence(1 - A))^2)) / n
  record(label, "plain R", balanced(A)[1] - balanced(1 - A)[1], se)
}
record_entropy_balancing("entropy_balancing_ate", rep(1, n))
record_entropy_balancing("entropy_balancing_att", A)

# TMLE ----------------------------------------------------------------------------------------

targeted <- function(y, family, is_pooled = FALSE, is_weighted = FALSE) {
  X <- as.data.frame(W[, -1])
  main <- paste(names(X), collapse = " + ")
  tmle::tmle(
    y, A, X, family = family, cvQinit = FALSE, evalATT = FALSE, gbound = 1e-9,
    Qform = sprintf(if (is_pooled) "Y ~ A + %s" else "Y ~ A * (%s)", main),
    gform = paste("A ~", main), target.gwt = is_weighted
  )$estimates
}
record_tmle <- function(label, fit) record(label, "tmle", fit$psi, sqrt(fit$var.psi))
record_tmle("tmle_ate", targeted(Y, "gaussian")$ATE)
record_tmle("tmle_pooled", targeted(Y, "gaussian", is_pooled = TRUE)$ATE)
record_tmle("tmle_weighted", targeted(Y, "gaussian", is_weighted = TRUE)$ATE)
binary <- targeted(d$event, "binomial")
record_tmle("tmle_binary", binary$ATE)
record("tmle_log_risk_ratio", "tmle", binary$RR$log.psi, sqrt(binary$RR$var.log.psi))
record("tmle_log_odds_ratio", "tmle", binary$OR$log.psi, sqrt(binary$OR$var.log.psi))

# Matching ------------------------------------------------------------------------------------

record_match <- function(label, X, estimand, is_heteroskedastic = TRUE, ...) {
  fit <- Matching::Match(
    Y, A, X, estimand = toupper(estimand), Weight = 1, Var.calc = as.integer(is_heteroskedastic),
    distance.tolerance = 1e-14, ...
  )
  record(paste0(label, "_", estimand), "Matching", drop(fit$est), fit$se)
}
for (estimand in c("ate", "att")) {
  record_match("matching", W[, -1], estimand)
  record_match("matching_homoskedastic", W[, -1], estimand, is_heteroskedastic = FALSE)
  record_match("matching_three", W[, -1], estimand, M = 3)
  record_match("matching_ties", W[, c("smoker", "visits")], estimand)
  record_match("matching_propensity", g, estimand)
  record_match("matching_corrected", W[, -1], estimand, BiasAdjust = TRUE)
}

# Performance measures (Morris, White and Crowther, 2019) -----------------------------------------

results <- read.csv("results.csv")
truth <- 0.4
reference <- results[results$method == "mean", ]

measures_of <- function(attempted) {
  rows <- attempted[!is.na(attempted$estimate), ]
  count <- nrow(rows)
  error <- rows$estimate - truth
  reference_error <- reference$estimate[match(rows$replicate, reference$replicate)] - truth
  interval <- rows$estimate + outer(rows$se, qnorm(c(0.025, 0.975)))
  p_value <- 2 * pnorm(-abs(rows$estimate / rows$se))
  squares <- function(x) (x - mean(x))^2 * count / (count - 1)

  measure <- function(source, value, mcse = NULL) {
    Filter(Negate(is.null), list(source = source, value = unname(value), mcse = mcse))
  }
  # The delta method, for a function of the means of some columns.
  delta <- function(f, ...) {
    columns <- cbind(...)
    slopes <- numDeriv::grad(f, colMeans(columns))
    sqrt(drop(slopes %*% cov(columns) %*% slopes) / count)
  }
  # Half of Wilson's interval at one standard error.
  wilson <- function(proportion, total = count) {
    test <- prop.test(round(proportion * total), total, conf.level = 2 * pnorm(1) - 1, correct = FALSE)
    diff(test$conf.int) / 2
  }
  percent_over <- function(m) 100 * (m[1] / m[2] - 1)
  coverage <- SimDesign::ECR(interval, truth)
  power <- SimDesign::EDR(p_value, alpha = 0.05)
  failed <- mean(is.na(attempted$estimate))
  width <- interval[, 2] - interval[, 1]
  list(
    bias = measure("SimDesign", SimDesign::bias(rows$estimate, truth), sd(error) / sqrt(count)),
    relative_bias = measure(
      "SimDesign", SimDesign::bias(rows$estimate, truth, type = "relative"),
      delta(function(m) m / truth, error)
    ),
    median_bias = measure("plain R", median(error)),
    empirical_se = measure("plain R", sd(error)),
    mse = measure(
      "SimDesign", SimDesign::RMSE(rows$estimate, truth, MSE = TRUE), sd(error^2) / sqrt(count)
    ),
    rmse = measure("SimDesign", SimDesign::RMSE(rows$estimate, truth), delta(sqrt, error^2)),
    model_se = measure("plain R", sqrt(mean(rows$se^2)), delta(sqrt, rows$se^2)),
    relative_se_error = measure(
      "plain R", percent_over(c(sqrt(mean(rows$se^2)), sd(error))),
      delta(function(m) percent_over(sqrt(m)), rows$se^2, squares(error))
    ),
    coverage = measure("SimDesign", coverage, wilson(coverage)),
    bias_eliminated_coverage = measure("SimDesign", SimDesign::ECR(interval, mean(rows$estimate))),
    interval_width = measure("plain R", mean(width), sd(width) / sqrt(count)),
    rejection_rate = measure("SimDesign", power, wilson(power)),
    failure_rate = measure("plain R", failed, wilson(failed, nrow(attempted))),
    relative_mse = measure(
      "plain R", mean(error^2) / mean(reference_error^2),
      delta(function(m) m[1] / m[2], error^2, reference_error^2)
    ),
    relative_precision = measure(
      "plain R", percent_over(c(var(reference_error), var(error))),
      delta(percent_over, squares(reference_error), squares(error))
    )
  )
}
metrics <- lapply(split(results, results$method)[c("median", "shrunk")], measures_of)

# Marginal tests of the synthetic rows against the second half of the cohort -----------------------

synthetic <- read.csv("synthetic.csv", stringsAsFactors = TRUE)
held_out <- d[201:400, ]
compare <- function(column) {
  made <- synthetic[[column]]
  real <- held_out[[column]]
  counts <- table(rep(1:2, c(length(made), length(real))), c(made, real))
  if (is.factor(real)) {
    test <- chisq.test(counts)
    return(list(source = "chisq.test", value = unname(test$statistic), p_value = test$p.value))
  }
  if (all(real %in% 0:1)) {
    p_value <- fisher.test(counts)$p.value
    return(list(source = "fisher.test", value = mean(made) - mean(real), p_value = p_value))
  }
  test <- suppressWarnings(ks.test(made, real, exact = FALSE)) # It warns of the ties in counts.
  list(source = "ks.test", value = unname(test$statistic), p_value = test$p.value)
}
marginals <- sapply(c(covariates, "A", "Y"), compare, simplify = FALSE)
holm <- p.adjust(sapply(marginals, `[[`, "p_value"), "holm")
for (column in names(marginals)) marginals[[column]]$p_adjusted <- holm[[column]]

versions <- sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(
  list(
    versions = c(R = format(getRversion()), versions),
    fits = fits, metrics = metrics, marginals = marginals
  ),
  "values.json", auto_unbox = TRUE, digits = I(15), pretty = TRUE
)
