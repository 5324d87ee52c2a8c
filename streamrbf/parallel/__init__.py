"""Learning in shards: merging, and Dask."""
