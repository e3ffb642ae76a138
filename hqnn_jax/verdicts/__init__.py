"""From a lead to an answer in words, for scores of a record or from elsewhere. It needs no JAX."""
