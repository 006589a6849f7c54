"""Probes of a model, made with hooks and copies: tensors in, numbers out.

Shape letters are the model's: B sentences, T and S positions, D d_model, H heads, V d_v.
"""
