"""What a fit minimises: a loss on a sample, any penalties and constraints, and a goal."""
