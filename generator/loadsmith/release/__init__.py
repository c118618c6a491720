"""Releases: building and versioning them, and promoting them through the environments."""
