"""Tables: files and data frames in, as written, and CSV or Parquet files out.

An option of type `Table` takes whatever `data:` takes. `Roles` turns tables into blocks.
"""

from simstudy.tables.roles import Roles, require_complete
from simstudy.tables.table import Table

__all__ = ["Roles", "Table", "require_complete"]
