"""All that one fit may see."""
