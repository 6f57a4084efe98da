"""From an objective and a goal to a certified solution. `optimiser` is the way in."""
