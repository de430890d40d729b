"""The four tasks: tables in, tables out."""
