"""From terms and evaluated variables to the columns of the design matrix, given out in blocks of rows."""
