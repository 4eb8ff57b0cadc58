"""The service's outer layer: settings, processes, the command line and the REST API."""
