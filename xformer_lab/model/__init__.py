"""The Transformer and its parts. Needs torch alone."""
