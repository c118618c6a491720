"""Alerts: what is wrong according to the ledger, told once in Slack."""
