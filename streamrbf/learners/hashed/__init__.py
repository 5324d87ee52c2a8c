"""A linear model over hashed words, tags, categories, pairs of categories and sparse numbers."""
