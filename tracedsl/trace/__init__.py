"""Runs a Python function on traced values and records a graph."""
