import pytest

from epidsl.common.diagnostics import DiagnosticLog, SpecError
from epidsl.data import Tables, write_csv
from epidsl.language.load import load


class Bench:
    """Evaluates one table expression in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="d.csv"):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def open(self, expression, before="", replaced=None):
        self.write(f"{before}\ndata d = {expression}\n", "spec.epi")
        self.spec, self.record = load(self.folder / "spec.epi").spec, DiagnosticLog()
        self.tables, self.node = Tables(self.spec, self.record, replaced or {}), self.spec.declarations["d"].node
        return self.tables

    def table(self, expression='read("d.csv")', before="", **origin):
        return self.open(expression, before).table(self.node, **origin)

    def lines(self, expression='read("d.csv")', before="", **origin):
        write_csv(self.table(expression, before, **origin).written(), self.folder / "out.txt")
        return (self.folder / "out.txt").read_text("utf-8").splitlines()

    def csv(self, expression='read("d.csv")', before="", **origin):
        """The written table on one line, with ` / ` between rows."""
        return " / ".join(self.lines(expression, before, **origin))

    def refusal(self, expression='read("d.csv")', before=""):
        with pytest.raises(SpecError) as caught:
            self.table(expression, before)
        error = caught.value.diagnostics[0]
        assert error.span, error
        return f"{error.code} {error.message} ({error.hint})"

    def said(self, severity=None):
        return "\n".join(entry.message for entry in self.record.entries if severity in (None, entry.severity))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    """For property tests, which run many examples in one call."""
    return Bench(tmp_path_factory.mktemp("bench"))
