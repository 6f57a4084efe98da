"""The explanation of one decision: its rule, its counterfactuals and its anchor."""
