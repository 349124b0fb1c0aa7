"""How much a table may hold. docs/reading-files.md states the same figures."""

MOST_COLUMNS = 20_000
MOST_LEVELS = 100_000
MOST_CLASSES = 1_000
MOST_CELL_CHARACTERS = 1_000_000
MOST_LINE_CHARACTERS = 10_000_000
MOST_WORKBOOK_BYTES = 2**31
MOST_SHEET_CELLS = 100_000_000
MOST_COMPARED_ROWS = 100_000

# docs/explore.md states these.
MOST_EXPLORED_ROWS = 2_000
MOST_EXPLORED_COLUMNS = 20
MOST_EXPLORED_CLASSES = 10  # A page spells a class as one digit.
