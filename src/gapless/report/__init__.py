"""Reports on tables and models."""
