"""The capsule document: its fields, how it is read, and its fingerprint."""
