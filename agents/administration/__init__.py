"""Changes to a tenant's people, keys and settings. Each is written with its ledger entry."""
