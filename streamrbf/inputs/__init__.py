"""Rows, frames and arguments to checked numbers."""
