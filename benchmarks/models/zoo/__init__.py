"""The networks that export.py writes, by field."""
