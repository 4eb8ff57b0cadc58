"""End users' own credentials, once they are given."""
