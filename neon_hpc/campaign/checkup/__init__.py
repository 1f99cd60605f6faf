"""The short job by which the doctor tries a site.

`visit` submits it to each pool, and `__main__` is what it runs. It starts Ray as a campaign's job does, and then makes
the trials of `node_trials` and `solve_trials`.
"""
