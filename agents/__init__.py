"""Capsules, runs, and everything that executes them."""
