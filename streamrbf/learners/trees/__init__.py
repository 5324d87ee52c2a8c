"""Boosted tables: small trees that supply the steps and interactions that smooth learners miss."""
