"""What is said and shown of a fit: its summary, plots, page and rules. `eermstat.report` lays them out."""
