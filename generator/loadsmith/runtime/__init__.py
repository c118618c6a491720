"""Executes a bundle's steps and keeps the ledger, for the command line and Airflow alike."""
