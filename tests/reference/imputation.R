# Writes imputation.json: mice's pooling of five analyses of seeded data of our own.
library(mice)
set.seed(14)
d <- data.frame(X = rnorm(40), Z = rnorm(40))
d$Y <- d$X + d$Z + rnorm(40)
d$X[runif(40) < plogis(d$Y - 1)] <- NA
fits <- with(mice(d, m = 5, method = "norm", printFlag = FALSE), lm(Y ~ X + Z))
pooled <- pool(fits)$pooled[2, ]
each <- sapply(fits$analyses, function(fit) coef(summary(fit))["X", 1:2])
values <- list(
  mice = as.character(packageVersion("mice")), estimates = each[1, ], ses = each[2, ],
  complete_df = pooled$dfcom, estimate = pooled$estimate, se = sqrt(pooled$t), df = pooled$df,
  fmi = pooled$fmi
)
jsonlite::write_json(values, "imputation.json", auto_unbox = TRUE, pretty = TRUE, digits = I(12))
