"""From a file as people save it to the frames that a model takes.

`formats` parse, and `files` gives any of them as batches of text. `survey` reads those once to
learn what each column holds, and `columns` then turns them into numbers, labels and texts.
"""
