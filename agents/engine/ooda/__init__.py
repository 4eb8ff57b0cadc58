"""The loops of OODA runs: an iteration's four phases, and an incident's iterations."""
