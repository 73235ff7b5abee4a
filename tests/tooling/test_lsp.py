"""Talks to the server as an editor does: JSON-RPC over the standard streams of a process."""

import itertools
import json
import subprocess
import sys
import threading

import pytest

LIBRARY = "# The grey model.\nmodel grey = gm()\n"
SPEC = """use "library.epi"
data d = table(year = 2001..2009, cases = 1..9) |> series(time = year)
model net = log() |> bp(lags = 3)
"""


class Editor:
    def __init__(self, process, folder):
        self.process, self.folder, self.numbers, self.published = process, folder, itertools.count(1), {}

    def uri(self, name="a.epi"):
        return (self.folder / name).as_uri()

    def notify(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def request(self, method, params):
        self.notify(method, params, id=(number := next(self.numbers)))
        while True:
            headers = dict(line.strip().split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
            message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
            if message.get("id") == number:
                return message["result"]
            assert message["method"] == "textDocument/publishDiagnostics", message
            self.published[message["params"]["uri"]] = message["params"]["diagnostics"]

    def type(self, text, name="a.epi"):
        document = {"uri": self.uri(name), "version": next(self.numbers)}
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})

    def open(self, name, text):
        self.notify(
            "textDocument/didOpen", {"textDocument": {"uri": self.uri(name), "languageId": "epi", "version": 0, "text": text}}
        )

    def at(self, method, typed):
        """Asks at the ¦ in a line that is typed below the spec."""
        before, after = (SPEC + typed).split("¦")
        self.type(before + after)
        position = {"line": before.count("\n"), "character": len(before.split("\n")[-1].encode("utf-16-le")) // 2}
        return self.request(f"textDocument/{method}", {"textDocument": {"uri": self.uri()}, "position": position})

    def formatting(self):
        return self.request(
            "textDocument/formatting", {"textDocument": {"uri": self.uri()}, "options": {"tabSize": 8, "insertSpaces": True}}
        )

    def diagnostics(self):
        self.formatting()
        return self.published[self.uri()]


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    (folder / "library.epi").write_text(LIBRARY)
    command = [sys.executable, "-m", "epidsl", "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        editor = Editor(process, folder)
        editor.request("initialize", {"processId": None, "rootUri": folder.as_uri(), "capabilities": {}})
        editor.notify("initialized", {})
        editor.open("a.epi", SPEC)
        yield editor
        editor.request("shutdown", None)
        editor.notify("exit", None)
        assert process.wait() == 0
        watchdog.cancel()


def test_diagnostics_follow_the_typing_in_utf_16_columns(editor):
    editor.type(SPEC + 'data e = read("😀", shet = 1)')
    [found] = editor.diagnostics()
    assert (found["code"], found["severity"], found["range"]["start"]) == ("E205", 1, {"line": 3, "character": 20})
    assert "did you mean `sheet`?" in found["message"]
    editor.type(SPEC)
    assert editor.diagnostics() == []


def test_an_unsaved_error_in_a_used_file_shows_on_the_use(editor):
    editor.type(SPEC)
    editor.open("library.epi", "\nmodel grey = gn()")
    [found] = editor.diagnostics()
    assert found["range"]["start"]["line"] == 0 and "library.epi:2:14" in found["message"]
    editor.notify("textDocument/didClose", {"textDocument": {"uri": editor.uri("library.epi")}})
    assert editor.diagnostics() == []


@pytest.mark.parametrize(("typed", "offered", "withheld"), [
    ("mo¦", {"model", "use"}, {"gm"}),
    ("model m = ¦", {"gm", "log", "grey"}, {"filter", "d"}),
    ("model m = bp(lags = 3, ¦", {"hidden", "init"}, {"lags", "gm"}),
    ("model m = bp {\n  lags = 3\n  activation = l¦\n}", {"logsig", "relu"}, {"hidden"}),
    ("model m = net(init = ga(¦))", {"population"}, {"hidden"}),
    ("model m = bp(inputs = [x, ¦])", {"season", "lag"}, {"zscore"}),
    ("model m = bp(inputs = [x] |> log(¦))", {"offset"}, {"season"}),
    ("data e = d\n  # Why.\n  |> ¦", {"filter", "join"}, {"minmax", "read"}),
    ("goal g = forecast(target = d.¦", {"cases", "year"}, {"horizon"}),
    ("goal g = forecast(models = [grey, ¦], test = last(3))", {"net", "ets"}, {"horizon"}),
])  # fmt: skip
def test_completion_offers_what_the_place_takes(editor, typed, offered, withheld):
    labels = {item["label"] for item in editor.at("completion", typed)}
    assert offered <= labels and not withheld & labels


@pytest.mark.parametrize("typed", ["# model m = ¦", 'data e = read("a¦', "model ¦"])
def test_no_completion_in_comments_text_and_new_names(editor, typed):
    assert editor.at("completion", typed) == []


@pytest.mark.parametrize(("typed", "words"), [
    ("model m = residual(gr¦ey, net)", "The grey model."), ("model m = l¦og() |> net", "plus `offset`"),
    ("data e = d |> derive(x = l¦og(cases))", "log(x)"), ("model m = net(hid¦den = [3])", "each hidden layer"),
])  # fmt: skip
def test_hover(editor, typed, words):
    assert words in editor.at("hover", typed)["contents"]["value"]


def test_definition(editor):
    there, here = editor.at("definition", "model m = gr¦ey"), editor.at("definition", "goal g = forecast(target = ¦d.cases")
    assert (there["uri"], there["range"]["start"]) == (editor.uri("library.epi"), {"line": 1, "character": 6})
    assert (here["uri"], here["range"]["start"]) == (editor.uri(), {"line": 1, "character": 5})
    assert editor.at("definition", "data e = d |> derive(n¦et = 1)") is None


def test_formatting(editor):
    editor.type("model  m=gm( )\n# é")
    [edit] = editor.formatting()
    assert edit["newText"] == "model m = gm()\n# é\n" and edit["range"]["end"] == {"line": 1, "character": 3}
    editor.type("model m = gm(")
    assert editor.formatting() == []


def test_a_byte_order_mark_counts_in_positions_and_is_otherwise_ignored(editor):
    def ask(method, character, line=0):
        place = {"textDocument": {"uri": editor.uri()}, "position": {"line": line, "character": character}}
        return editor.request(f"textDocument/{method}", place)

    def on_first_line(start, end):
        return {"start": {"line": 0, "character": start}, "end": {"line": 0, "character": end}}

    editor.type("\ufeffmodel m = gn()")
    [found] = editor.diagnostics()
    assert "`gn`" in found["message"] and found["range"]["start"] == {"line": 0, "character": 11}
    assert "gm" in {item["label"] for item in ask("completion", 12)}
    assert "model" in {item["label"] for item in ask("completion", 1)}
    editor.type("\ufeffmodel m = gm()\nmodel n = m\n")
    assert editor.diagnostics() == editor.formatting() == []
    assert "GM(1,1)" in ask("hover", 11)["contents"]["value"]
    assert ask("definition", 10, line=1)["range"] == on_first_line(7, 8)
    editor.type("\ufeffmodel  m=gm()")
    assert editor.formatting() == [{"range": on_first_line(1, 14), "newText": "model m = gm()\n"}]
    editor.open("library.epi", "\ufeffmodel grey = gm()")
    assert editor.at("definition", "model m = gr¦ey")["range"] == on_first_line(7, 11) and editor.diagnostics() == []
    editor.notify("textDocument/didClose", {"textDocument": {"uri": editor.uri("library.epi")}})


def test_a_study_leads_to_its_template_and_shows_its_errors_on_the_argument(editor):
    (editor.folder / "template.epi").write_text("param units = 2\nmodel inner = bp(hidden = units)\n")
    assert editor.at("definition", 'study s = use("temp¦late.epi")')["uri"] == editor.uri("template.epi")
    param = editor.at("definition", 'study s = use("template.epi", un¦its = 0)')
    assert (param["uri"], param["range"]["start"]) == (editor.uri("template.epi"), {"line": 0, "character": 6})
    [error] = editor.diagnostics()
    assert error["range"]["start"] == {"line": 3, "character": 30} and "template.epi:2" in error["message"]
