"""Temperatures, patterns and causes."""
