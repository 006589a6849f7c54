"""The formats on disk: run folders, sweep folders and settings. Needs no torch."""
