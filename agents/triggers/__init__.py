"""Schedules and inbound webhooks, which start runs."""
