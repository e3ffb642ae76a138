"""The search for weights and inputs that cannot change a readout."""
