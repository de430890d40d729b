"""The linear prior: a seasonal profile and a vector autoregression, in NumPy alone."""
