"""R's functions and operators, and patsy's. `vocabulary` lists them by name."""
