"""Normalised Gaussian networks (Moody and Darken), learned by EM (Sato and Ishii)."""
