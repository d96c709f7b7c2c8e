"""Train any estimator, with cross-validation, intervals, importance and applicability."""
