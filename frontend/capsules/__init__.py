"""The pages of capsules."""
