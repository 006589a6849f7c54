"""Corpora, the tokenizer, the encoded cache and batches."""
