"""Tables and charts described as data, and how a chart is drawn."""
