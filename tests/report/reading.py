"""Reads a run folder's report as a browser would."""

from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd


class Report(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.html = folder, (folder / "report.html").read_text("utf-8")
        self.tags, self.attributes, self.tables, self._words = Counter(), set(), {}, []
        self._open, self._title, self._rows = "", "", []
        self.feed(self.html)
        self.text = " ".join("".join(self._words).split())
        self.figures = {f"{path.parent.parent.name}/{path.stem}": path for path in folder.glob("*/figures/*.svg")}
        self.drawings = {name: ElementTree.parse(path).getroot() for name, path in self.figures.items()}

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= {name for name, _ in attributes}
        if ("class", "title") in attributes:
            self._open, self._title = "title", ""
        elif tag == "table":
            self._rows = self.tables[self._title] = []
            self._title = ""
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._rows[-1].append("")
        if tag in ("td", "th", "style", "script"):
            self._open = tag

    def handle_endtag(self, tag):
        if tag in ("p", "td", "th", "style", "script", "text", "summary"):
            self._open = ""
            self._words.append(" ")

    def handle_data(self, data):
        if self._open == "title":
            self._title += data
        elif self._open in ("td", "th"):
            self._rows[-1][-1] += data
        if self._open not in ("style", "script"):
            self._words.append(data)

    def table(self, title):
        """The one whose title starts so, by its first column."""
        ((header, *rows),) = (rows for name, rows in self.tables.items() if name.startswith(title))
        return pd.DataFrame(rows, columns=header).set_index(header[0])

    def data(self, figure):
        return pd.read_csv(self.figures[figure].with_suffix(".csv"))

    def labels(self, figure):
        return [element.text for element in self.drawings[figure].iterfind(".//{*}text")]


def reported(desk, spec, status=0):
    """The report, and what was printed."""
    desk.write("spec.epi", spec)
    done = desk.epidsl("run", "spec.epi", "--out", "out", "--no-cache", status=status)
    return Report(desk.folder / "out"), done.out
