# Writes survival.csv, which is simulated, and survival.json: what R's survival package gives on it.
# From here: Rscript survival.R

library(survival)
set.seed(20270114)
n <- 240
site <- sample(16, n, replace = TRUE)
age <- round(rnorm(n, 60, 10), 2)
stage <- sample(c("early", "late", "mid"), n, replace = TRUE)
A <- rbinom(n, 1, plogis((age - 60) / 15))
arm <- sample(c("high", "low", "placebo"), n, replace = TRUE)
risk <- (age - 60) / 20 + 0.6 * (stage == "late") - 0.5 * A - 0.4 * (arm == "high")
until_event <- rweibull(n, 1.4, 20 * exp(-(risk + rnorm(16, sd = 0.3)[site]) / 1.4))
until_censored <- pmin(rexp(n, 1 / 50), 40)
days <- round(pmin(until_event, until_censored), 6)
write.csv(row.names = FALSE, file = "survival.csv", data.frame(
  days, months = ceiling(days / 3), died = as.integer(until_event <= until_censored),
  A, arm, age, stage, site, sex = rbinom(n, 1, 0.5), w = round(runif(n, 0.5, 3), 2)
))

d <- read.csv("survival.csv", stringsAsFactors = TRUE)
d$arm <- relevel(d$arm, "placebo")
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
fits <- list()
record <- function(label, ...) fits[[label]] <<- lapply(list(...), unname)
record_term <- function(label, fit, k = 1, scale = 1) {
  record(label, estimate = coef(fit)[k], se = scale * sqrt(diag(vcov(fit))[k]))
}

# Each is fitted to the times in days, which have no ties, and in months, which have many.
for (unit in c("days", "months")) {
  d$time <- d[[unit]]
  horizon <- if (unit == "days") 20 else 7
  named <- function(label) paste(unit, label)
  model <- Surv(time, died) ~ A + age + stage
  by_stratum <- Surv(time, died) ~ A + age + strata(stage, sex)

  for (ties in c("efron", "breslow")) {
    label <- function(what) named(paste(ties, what))
    record_term(label("cox"), coxph(model, d, ties = ties, control = tight))
    record_term(label("robust"), coxph(model, d, ties = ties, robust = TRUE, control = tight))
    record_term(label("weights"), coxph(model, d, w, ties = ties, robust = TRUE, control = tight))
    record_term(label("strata"), coxph(by_stratum, d, w, ties = ties, robust = TRUE, control = tight))

    # Curves by survfit, averaged over the rows.
    fit <- coxph(Surv(time, died) ~ A + age + strata(sex), d, w, ties = ties, control = tight)
    standardised <- sapply(0:1, function(a) {
      curves <- survfit(fit, transform(d, A = a), se.fit = FALSE)
      at <- summary(curves, times = horizon, rmean = horizon)
      c(weighted.mean(at$surv, d$w), weighted.mean(at$table[, "rmean"], d$w))
    })
    record(label("standardised survival"), estimate = diff(standardised[1, ]))
    record(label("standardised rmst"), estimate = diff(standardised[2, ]))
  }
  record_term(named("category"), coxph(model, d, control = tight), k = "stagelate")
  record_term(named("cox clusters"), coxph(model, d, cluster = site, control = tight), scale = sqrt(16 / 15))
  record_term(named("cox arms"), coxph(Surv(time, died) ~ arm + age + stage, d, control = tight), k = "armlow")

  record_test <- function(label, test) record(named(label), chi_squared = test$chisq, p_value = test$pvalue)
  record_test("log_rank", survdiff(Surv(time, died) ~ A, d))
  record_test("log_rank strata", survdiff(Surv(time, died) ~ A + strata(stage, sex), d))
  record_test("log_rank arms", survdiff(Surv(time, died) ~ arm + strata(sex), d))

  record_curves <- function(label, curves, pair) {
    at <- summary(curves, times = horizon, rmean = horizon)
    record(named(paste(label, "survival")), estimate = diff(at$surv[pair]), se = sqrt(sum(at$std.err[pair]^2)))
    area <- at$table[pair, ]
    record(named(paste(label, "rmst")), estimate = diff(area[, "rmean"]), se = sqrt(sum(area[, "se(rmean)"]^2)))
  }
  record_curves("km", survfit(Surv(time, died) ~ A, d), 1:2)
  record_curves("km arms", survfit(Surv(time, died) ~ arm, d), c(1, 3))

  g <- fitted(glm(A ~ age + stage, binomial, d, control = list(epsilon = 1e-14)))
  d$ipw <- ifelse(d$A == 1, 1 / g, 1 / (1 - g))
  at <- summary(survfit(Surv(time, died) ~ A, d, weights = ipw, robust = TRUE, id = seq_len(n)), times = horizon)
  record(named("weighted km"), estimate = diff(at$surv), se = sqrt(sum(at$std.err^2)))
  record_term(named("weighted cox"), coxph(Surv(time, died) ~ A, d, ipw, robust = TRUE, control = tight))

  precise <- survreg.control(rel.tolerance = 1e-13)
  fit <- survreg(model, d, control = precise)
  record_term(named("weibull aft"), fit, k = "A")
  record_term(named("weibull aft robust"), survreg(model, d, robust = TRUE, control = precise), k = "A")
  slopes <- c(0, -1, 0, 0, 0, coef(fit)["A"]) / fit$scale
  record(
    named("weibull"),
    estimate = -coef(fit)["A"] / fit$scale, se = sqrt(drop(slopes %*% fit$var %*% slopes)), shape = 1 / fit$scale
  )
  fit <- survreg(model, d, dist = "exponential", control = precise)
  record(named("exponential"), estimate = -coef(fit)["A"], se = sqrt(vcov(fit)["A", "A"]))
}

versions <- list(R = as.character(getRversion()), survival = as.character(packageVersion("survival")))
jsonlite::write_json(c(versions, list(fits = fits)), "survival.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
