"""From a file as people save it to the frames that a model takes.

`files` gives any format as batches of text. `survey` reads those once to learn what each column
holds, and `frames` then turns them into numbers, labels and texts. Here are the limits, which
docs/command-line.md states too.
"""

MOST_COLUMNS = 20_000
MOST_LEVELS = 100_000
MOST_CLASSES = 1_000
MOST_CELL_CHARACTERS = 1_000_000
MOST_LINE_CHARACTERS = 10_000_000
MOST_WORKBOOK_BYTES = 2**31
MOST_SHEET_CELLS = 100_000_000
