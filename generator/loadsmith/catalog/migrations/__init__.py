"""Alembic migrations of the metadata DB. A released one is never changed."""
