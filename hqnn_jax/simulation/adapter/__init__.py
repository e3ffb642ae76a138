"""PennyLane's tapes in, and its measurements out."""
