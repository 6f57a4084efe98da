"""The formats of a summary. Each takes a title and sections, and gives a string; ``layout`` fits them to a width."""
