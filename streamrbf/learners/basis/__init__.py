"""Weighted sums of basis functions: the least squares and tuning that RBF and Kernel share."""
