"""The dashboard: Django templates, htmx, and a socket that says when to look again."""
