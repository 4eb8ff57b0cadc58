"""Requests for a decision, votes and tokens. It knows a subject and a digest, and nothing of runs."""
