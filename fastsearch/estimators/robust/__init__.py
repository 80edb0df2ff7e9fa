"""Regression that outliers in y do not pull: the quantile and the Huber losses."""
