"""Learners that need no label: each estimates how unlike the recent rows a row is."""
