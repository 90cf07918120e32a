"""Tables on disk: CSV, Excel, Parquet and Stata files in, and CSV files out."""

from simstudy.tables.roles import Roles, require_complete
from simstudy.tables.table import Table

__all__ = ["Roles", "Table", "require_complete"]
