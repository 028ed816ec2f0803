"""Histories of a redundant group under faults."""
