"""Telling people and programs: channels, a transactional outbox, and the senders that empty it."""
