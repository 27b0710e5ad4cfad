"""Readers that convert other tools' result files to the ingest schema. `base.Importer` is their interface."""
