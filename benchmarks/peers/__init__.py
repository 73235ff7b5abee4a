"""What an analyst would write without epidsl. Each peer uses both cores, and returns the error that it reached."""
