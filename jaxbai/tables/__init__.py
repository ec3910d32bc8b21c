"""From a user's file or DataFrame to checked labels and numbers. `read_table` is the way in."""

from jaxbai.tables.table import Table, read_table

__all__ = ["Table", "read_table"]
