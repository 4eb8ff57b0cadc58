"""Realtime sessions: a live conversation between a client and a provider, kept as a run."""
