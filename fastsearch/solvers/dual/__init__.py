"""Linear support vector machines with an L2 penalty, whose losses have kinks.

A coordinate sweep on the dual is cheap and suits wide data. The augmented Lagrangian's Newton steps
suit tall data and are blind to the columns' scales, so they also take over whenever the sweeps
have cost as much as they would.
"""
