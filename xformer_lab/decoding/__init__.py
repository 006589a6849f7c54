"""Beam search and corpus scores."""
