"""Transformer ablation studies: one sweep file in, a table with verdicts out."""
