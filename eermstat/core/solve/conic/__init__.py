"""The engine that takes any convex program, through cvxpy. Importing its files imports cvxpy."""
