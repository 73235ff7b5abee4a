"""Tables and figures as plain data (`content`, `chart`), and their renderers: `svg` for the page and `printing` for print."""
