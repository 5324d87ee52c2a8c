"""The pipeline: the compiled step, and the parts that it runs around the learners."""
