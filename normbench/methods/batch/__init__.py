"""Batch correction."""
