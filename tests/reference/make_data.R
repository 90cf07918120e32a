# Writes the CSV files of this folder, all of them simulated. From here: Rscript make_data.R
# Numbers are rounded before they are written, so R and Python read the very same data.

set.seed(20270102)
save <- function(table, name) write.csv(table, name, row.names = FALSE)

# A confounded cohort in unequal clinics. `shift` moves it, to stand for a poor generator.
cohort <- function(n, shift = 0) {
  clinic <- sample(25, n, replace = TRUE, prob = 10 + 1:25)
  age <- round(rnorm(n, 50 + 5 * shift, 10), 3)
  severity <- round(rgamma(n, shape = 3, rate = 3), 4)
  smoker <- rbinom(n, 1, 0.35 + 0.15 * shift)
  visits <- rpois(n, 1.5)
  region <- sample(c("east", "north", "south"), n, replace = TRUE, prob = c(3 + shift, 4, 3))
  risk <- (age - 50) / 20 + 0.6 * (severity - 1) + 0.4 * smoker + 0.3 * (region == "south")
  A <- rbinom(n, 1, plogis(risk - 0.5))
  noise <- rnorm(25, sd = 0.5)[clinic] + rnorm(n, sd = 0.7 + 0.5 * A)
  data.frame(
    clinic, age, severity, smoker, visits, region, A,
    dose = round(2 + risk + rnorm(n), 4),
    Y = round(2 * risk + 0.5 * risk^2 + A * (1 + 0.5 * severity) + 0.2 * visits + noise, 4),
    event = rbinom(n, 1, plogis(risk + 0.7 * A - 0.8)),
    count = rpois(n, exp(0.4 * risk + 0.3 * A))
  )
}

save(cohort(400), "cohort.csv")
save(cohort(250, shift = 0.6), "synthetic.csv")

# The results of a small simulation study: three estimators of a centre of 0.4, from 15 rows.
one_replicate <- function(replicate) {
  x <- 0.4 + rt(15, df = 8)
  data.frame(
    replicate,
    method = c("mean", "median", "shrunk"),
    estimate = round(c(mean(x), median(x), 0.7 * mean(x, trim = 0.1)), 5),
    se = round(c(sd(x), 1.2533 * mad(x), 0.7 * sd(x)) / sqrt(15), 5)
  )
}
results <- do.call(rbind, lapply(1:200, one_replicate))
results[results$method == "median" & results$replicate %% 25 == 0, c("estimate", "se")] <- NA
save(results, "results.csv")
