"""What agents keep between runs: memories, state and artifacts."""
