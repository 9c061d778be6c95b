"""Families, folds and the audit."""
