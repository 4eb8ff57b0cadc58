"""Runs as evidence: receipts and reports for auditors, and erasure, retention and holds."""
