"""What users hand in, checked and converted once, so that every package reads it in the same way.

The modules, each of which imports only from those before it:

``arguments``  numbers, whole numbers, ``alpha``, choices and seeds
``memory``     the limit on memory
``words``      the words of a text
``names``      column names as a formula spells them
``levels``     the labels of categories: how they are matched, ordered and printed
``state``      the versions of stored objects
``precision``  narrow floats as the decimals that they print as
``times``      dates and times, in any zone
``indexes``    a frame's index as plain state
``frames``     any table as a pandas frame, and its columns by name
``values``     any column as numbers, dates or categories
``refusals``   messages that name the column and the rows
``screening``  signs that a file was misread
``schema``     the columns that a model was fitted to, by which it reads new frames
"""
