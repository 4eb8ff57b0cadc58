"""Publishing capsules, and reading their versions."""
