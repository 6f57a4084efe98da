"""What a rule says: conditions on the cells of a table, outcomes, their text, and their measures."""
