"""The steps that are learnt from the fit rows."""
