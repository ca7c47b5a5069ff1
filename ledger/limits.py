"""Every stated limit, each well above real use. Standard library only."""

PROTOCOL_BYTES = 2**20
PROTOCOL_NODES = 200_000  # values after aliases are expanded
DOCUMENT_BYTES = 16 * 2**20
NESTING = 32
CELLS = 2_000_000  # in one protocol
CELL_BYTES = 2**16  # one cell's parameters, as JSON

EXPRESSION_CHARACTERS = 4_000
EXPONENT = 1_000

SNAPSHOT_FILES = 200_000
SNAPSHOT_BYTES = 2 * 2**30

RESULT_BYTES = 2**20
REPORT_BYTES = 2**16  # one progress report
CURVE_BYTES = 4 * 2**20  # kept whole; later reports are thinned
LOG_HEAD_BYTES = 16 * 2**20  # a longer log loses its middle
LOG_TAIL_BYTES = 2**20
NOTE_CHARACTERS = 100_000
