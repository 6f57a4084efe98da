"""Whether meeting a rule causes its outcome, and what would follow if the rule were changed."""
