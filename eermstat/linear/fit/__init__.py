"""The figures of one fit, as plain values: what a pickle keeps, and what every table and plot is made from."""
