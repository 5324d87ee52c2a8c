"""Vector-valued kernel ridge regression."""
