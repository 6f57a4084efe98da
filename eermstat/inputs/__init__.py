"""What users hand in, checked and converted once, so that every package reads it in the same way.

The modules, each of which imports only from those before it:

``arguments``  numbers, whole numbers, ``alpha``, choices and seeds
``words``      the words of a text
``names``      column names as a formula spells them
``levels``     the labels of categories: how they are matched, ordered and printed
``state``      the versions of stored objects
``frames``     any table as a pandas frame, and its columns by name
``values``     any column as numbers, dates or categories
``screening``  rows and columns that are refused, and why
``schema``     the columns that a model was fitted to, by which it reads new frames
"""
