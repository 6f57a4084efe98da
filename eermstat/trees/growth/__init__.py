"""From training rows to a tree: ``thresholds`` and ``splits`` divide one node, and ``bounds`` picks the nodes."""
