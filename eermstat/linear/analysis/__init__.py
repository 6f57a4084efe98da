"""What a statistician asks of a finished fit: effects, contrasts, influence, and how it does on other rows."""
