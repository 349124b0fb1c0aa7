"""From a file as people save it to the frames that a model takes.

`files` gives any format as batches of text. `survey` reads them once to learn what each column
holds, and `columns` then turns them into numbers, labels and texts.
"""
