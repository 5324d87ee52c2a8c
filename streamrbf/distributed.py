"""`fit` over a Dask DataFrame."""

from streamrbf.parallel.cluster import fit

__all__ = ["fit"]
