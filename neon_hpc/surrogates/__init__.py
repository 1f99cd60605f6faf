"""Models that stand in for a solver, and the intervals that say how far to trust them.

| To learn how | Read |
| --- | --- |
| Solved cases become a network's vectors | `labels`, `scaling` |
| The models work | `model` (A), `centreline` (B and C), `field` with `weak_form`, `corrected` with `coarse` |
| A model is trained, calibrated, kept and judged | `training`, `surrogate`, `packed_files`, `evaluation` |
| Good designs are searched for | `space`, `objective`, `search` |
| Active learning picks what to solve | `acquisition`, `information` |
"""
