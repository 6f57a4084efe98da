"""Questions asked of rules and summaries: why, for whom, what if, whether fairly, and whether causally."""
