"""Small SVG charts.

matplotlib takes longer to import than a whole report may take to write. Charts drawn here cost about a millisecond a
panel, and their labels stay `<text>`, so any script renders with the reader's own fonts.
"""
