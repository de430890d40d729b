"""Files as loggers and spreadsheets export them, to tables and back."""

from gapless.files.reader import Source, read, read_source
from gapless.files.writer import check_destination, write

__all__ = ["Source", "check_destination", "read", "read_source", "write"]
