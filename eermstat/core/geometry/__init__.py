"""From moments to canonical coordinates, in which nothing depends on the data's units."""
