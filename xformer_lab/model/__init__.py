"""The Transformer and its parts, in plain torch.

Shape letters: B sentences, T query positions, S key positions, D d_model, H heads, K d_k, V d_v.
"""
