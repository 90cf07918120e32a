# Writes glmnet.json: glmnet's values for the data of `regression` in test_elastic_net.py.
# Run it from this folder. The data come from a congruential generator, which both languages have.
library(glmnet)

uniforms <- function(count, state) {
  values <- numeric(count)
  for (i in seq_len(count)) values[i] <- state <- (16807 * state) %% 2147483647
  values / 2147483647
}

regression <- function(n, p, family) {
  z <- matrix(qnorm(uniforms(n * (p + 1), 20100201)), n)
  x <- z[, 1:p] + 0.7 * z[, 1]
  y <- x[, 1] - 0.8 * x[, 2] + 0.4 * x[, 3] + 1.5 * z[, p + 1] - 0.5
  list(x = sweep(x, 2, 1:p, "*") + 3, y = if (family == "binomial") 1 * (y > 0) else 10 + 4 * y)
}

numbers <- function(name, values) sprintf('"%s": [%s]', name, toString(signif(values, 9)))

glmnet.control(thresh = 1e-20, maxit = 1e8, epsnr = 1e-12, mxitnr = 1000)
cases <- character()
for (size in list(c(120, 6), c(30, 40))) for (family in c("gaussian", "binomial")) {
  for (alpha in c(0, 0.5, 1)) {
    data <- regression(size[1], size[2], family)
    cv <- cv.glmnet(data$x, data$y, family = family, alpha = alpha, foldid = rep_len(1:5, size[1]))
    fixed <- glmnet(data$x, data$y, family = family, alpha = alpha, lambda = 0.05)
    cases <- c(cases, sprintf(
      '{"n": %d, "p": %d, "family": "%s", "alpha": %g, "lambda_min": %.9g, %s, %s, %s}',
      size[1], size[2], family, alpha, cv$lambda.min, numbers("lambda_ends", range(cv$lambda)),
      numbers("every_tenth_cvm", cv$cvm[seq(1, length(cv$cvm), 10)]),
      numbers("coefficients", as.numeric(coef(fixed)))
    ))
  }
}
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "glmnet.json")
