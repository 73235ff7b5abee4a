from epidsl.cli import script

script()
