"""Counts and sample metadata in memory."""
