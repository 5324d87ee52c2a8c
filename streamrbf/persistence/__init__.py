"""The model file, and what keeps the models of earlier releases opening."""
