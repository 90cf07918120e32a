"""Multiple imputation by chained equations, around any estimator."""
