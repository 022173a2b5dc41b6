"""Ranks, confidence intervals and the recommendation, as data."""
