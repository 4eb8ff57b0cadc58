"""Tenants, people, roles, keys, secrets, and the walls between tenants."""
