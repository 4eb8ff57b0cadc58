"""The append-only record of everything that happens in a tenant."""
