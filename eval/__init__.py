"""Metrics, scoring on real test frames, and reports."""
