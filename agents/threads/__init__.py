"""Conversations of many runs."""
