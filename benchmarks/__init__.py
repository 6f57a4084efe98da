"""Speed, memory and quality, each measured beside its peers in the same run."""
