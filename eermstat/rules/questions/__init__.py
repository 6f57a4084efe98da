"""Questions asked of a summary: why this row, which rules for these people, and what drives an outcome."""
