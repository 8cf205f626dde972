"""Pure functions of one face or frame, for `jit`, `vmap` and `grad`."""
