"""Reading rows out of source databases and files."""
