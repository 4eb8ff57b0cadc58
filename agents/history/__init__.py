"""What finished runs can tell: records, diffs, replays and backtests. Nothing here writes or calls out."""
