"""The compiled step, and the pipeline that drives it, fits it and merges it."""
