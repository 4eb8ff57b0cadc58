"""Doors for clients that speak another protocol than our REST."""
