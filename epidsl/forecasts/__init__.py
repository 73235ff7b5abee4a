"""The forms that a forecast takes, and how one is calibrated."""
