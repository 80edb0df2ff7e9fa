"""Defaults against defaults: what changing the import does to the time of everyday fits."""
