"""Fast nonlinear regression on data streams."""
