"""Reading and writing users' tables, of every type."""
