"""An OODA capsule's agent: starting, pausing and triggering it, keeping its time, and showing what it does."""
