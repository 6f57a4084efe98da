"""From the text of a formula to its sides and their terms. No row of data is read here."""
