"""Each analysis of `xformer-lab analyze`, from its options to its rows."""
