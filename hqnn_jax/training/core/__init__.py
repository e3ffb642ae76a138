"""One fit as pure functions, for `jit` and `vmap`."""
