"""The pure core: `evolve` folds entries into a state, and `decide` says what comes next.

Nothing here imports Django or does I/O. Time and ids are arguments.
"""
