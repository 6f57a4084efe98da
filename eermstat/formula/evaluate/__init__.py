"""From a variable's syntax to its value in each row: look up names, learn transforms, compute."""
