library(lme4)

# The treatment's fixed effect, tested on one degree of freedom fewer than there are centres.
fit_lmer <- function(data, random = "(1 | centre)") {
  fit <- suppressMessages(lmer(paste("Y ~ A + W +", random), data))
  list(
    estimate = fixef(fit)[["A"]],
    se = sqrt(vcov(fit)["A", "A"]),
    df = length(unique(data$centre)) - 1,
    singular = isSingular(fit)
  )
}
