"""The shapes that rows and weights are padded to, so that fits share compiled code."""
