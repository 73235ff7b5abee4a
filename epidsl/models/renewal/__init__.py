"""The renewal model of transmission, which serves both `rt` and `forecast`."""
