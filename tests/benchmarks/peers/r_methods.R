# A law of six columns and three analyses, which simstudy and SimDesign both run.
law <- function(n) {
  W1 <- rnorm(n); W2 <- rnorm(n); W3 <- rnorm(n); V <- rbinom(n, 1, 0.5)
  A <- rbinom(n, 1, plogis(0.8 * W1))
  data.frame(W1, W2, W3, V, A, Y = rnorm(n, A + W1 + W2 * W3))
}

nothing <- function(data) list(estimate = 1, se = 1, df = 10)

treatment_row <- function(fit) {
  row <- summary(fit)$coefficients["A", ]
  list(estimate = row[[1]], se = row[[2]])
}

crude <- function(data) treatment_row(lm(Y ~ A, data))

adjusted <- function(data) treatment_row(lm(Y ~ ., data))

weighted <- function(data) {
  g <- fitted(glm(A ~ W1 + W2 + W3 + V, binomial, data))
  treatment_row(lm(Y ~ A, data, weights = ifelse(A == 1, 1 / g, 1 / (1 - g))))
}
