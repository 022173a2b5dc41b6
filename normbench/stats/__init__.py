"""Distances, ordination and hypothesis tests on plain arrays, taxa in rows."""
