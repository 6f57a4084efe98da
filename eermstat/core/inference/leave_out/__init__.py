"""What a fit would be without one of its rows, or one of its clusters, worked out with no refit."""
