"""Tables: files and data frames in, as written, and CSV or Parquet files out.

An option of type `Table` takes whatever `data:` takes. `Roles` turns tables into blocks.
"""

from simstudy.tables.roles import Roles, TimeToEvent, require_complete
from simstudy.tables.table import Table
from simstudy.tables.text import read_text

__all__ = ["Roles", "Table", "TimeToEvent", "read_text", "require_complete"]
