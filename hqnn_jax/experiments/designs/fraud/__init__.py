"""The published credit-card fraud study."""
