"""The kinds of object that a black box may take: how each is read, copied and edited, and its conditions."""
