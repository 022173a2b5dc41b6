"""The result directory: layout, manifest, checkpoints, tables and lock."""
