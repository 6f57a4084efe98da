"""Audits of decisions for discrimination."""
