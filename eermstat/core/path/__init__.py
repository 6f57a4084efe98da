"""Many fits along one path, and their figures on rows that they were not fitted to."""
