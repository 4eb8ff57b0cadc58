"""Merkle trees and signed notes. Nothing here imports Django, so the offline verifier shares it."""
