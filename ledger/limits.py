"""Every stated limit, each well above real use. Standard library only."""

PROTOCOL_BYTES = 2**20
PROTOCOL_NODES = 200_000  # values after aliases are expanded
DOCUMENT_BYTES = 16 * 2**20
NESTING = 32
NAME_CHARACTERS = 100
SETTING_DIGITS = 300  # keeps every integer within the range of a float
COMMAND_CHARACTERS = 2**16
CELLS = 2_000_000  # in one protocol
CELL_BYTES = 2**16  # one cell's parameters, as JSON
SETTINGS = 50 * CELLS  # cells times the keys of each, in one stage

EXPRESSION_CHARACTERS = 4_000
EXPRESSION_DEPTH = 100  # with its `let` names written out
EXPRESSION_TERMS = 10_000  # likewise
EXPONENT = 1_000
SELECTION_GROUPS = 1_000

SNAPSHOT_FILES = 200_000
SNAPSHOT_BYTES = 2 * 2**30

RESULT_BYTES = 2**20
RESULT_DIGITS = 4_300  # Python reads no longer integer, since that takes quadratic time
REPORT_BYTES = 2**16  # one progress report
CURVE_BYTES = 4 * 2**20  # kept whole; later reports are thinned
PROGRESS_METRICS = 256  # undeclared ones in an attempt's row; the curve has them all
PROGRESS_VALUE_BYTES = 2**10  # of each of those, with its name
LOG_HEAD_BYTES = 16 * 2**20  # a longer log loses its middle
LOG_TAIL_BYTES = 2**20
ARTIFACT_LIST_BYTES = 2**20  # in an attempt's row; further files are listed in a file
SPOOL_LINE_BYTES = 64 * 2**20

IMPORT_BYTES = 128 * 2**20  # a results file
NOTE_CHARACTERS = 100_000
