"""What figures show beyond the tables."""
