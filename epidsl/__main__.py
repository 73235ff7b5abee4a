from epidsl.cli.process import script

script()
