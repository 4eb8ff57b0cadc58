"""The worker's side: claim a run, commit an intent, perform it, commit the outcome."""
