"""The REST API. Views parse, call a service, and render; they decide nothing."""
