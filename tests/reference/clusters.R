# Writes clusters.json: mixed models and GEE on cohort.csv. From here: Rscript clusters.R

d <- read.csv("cohort.csv", stringsAsFactors = TRUE)
d <- d[order(d$clinic), ] # geepack takes a run of rows for a cluster.
fits <- list()

tight <- lme4::lmerControl(optimizer = "bobyqa", optCtrl = list(rhobeg = 0.02, rhoend = 1e-12))
record_mixed <- function(label, formula, term) {
  fit <- suppressMessages(lmerTest::lmer(formula, d, control = tight))
  row <- coef(summary(fit))[term, ]
  fits[[label]] <<- list(
    estimate = row[["Estimate"]], se = row[["Std. Error"]], df = row[["df"]],
    cluster_variance = lme4::VarCorr(fit)$clinic[1], residual_variance = sigma(fit)^2
  )
}
within_and_between <- Y ~ A + severity + region + I(clinic > 12) + (1 | clinic)
record_mixed("mixed_within", within_and_between, "A")
record_mixed("mixed_between", within_and_between, "I(clinic > 12)TRUE")
record_mixed("mixed_intercept", within_and_between, "(Intercept)")
record_mixed("mixed_level", within_and_between, "regionsouth")

responses <- list(linear = "Y", logistic = "event", poisson = "count")
families <- list(linear = gaussian, logistic = binomial, poisson = poisson)
for (family in names(families)) {
  fit <- geepack::geeglm(
    reformulate(c("A", "severity", "region"), responses[[family]]), families[[family]], d,
    id = clinic, corstr = "exchangeable",
    control = geepack::geese.control(epsilon = 1e-12, maxit = 200)
  )
  fits[[paste0("gee_", family)]] <- list(
    estimate = coef(fit)[["A"]], se = sqrt(fit$geese$vbeta[2, 2]),
    working_correlation = fit$geese$alpha[[1]], dispersion = fit$geese$gamma[[1]]
  )
}

packages <- c("lme4", "lmerTest", "geepack")
versions <- sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(
  list(versions = c(R = format(getRversion()), versions), fits = fits),
  "clusters.json", auto_unbox = TRUE, digits = I(15), pretty = TRUE
)
