"""Asking a server what it has, to make tools of it. Nothing is stored but the entry that says who asked."""
