"""Following runs as they go, whatever the transport."""
