import subprocess
import sys

import pytest

from tests.tooling.test_lsp import Editor


@pytest.mark.parametrize("allowed, codes", [(False, ["E604"]), (True, [])])
def test_the_server_reads_outside_the_project_only_with_allow(desk, allowed, codes):
    library = desk.write("elsewhere/library.epi", "model grey = gm()\n")
    (project := desk.folder / "project").mkdir()
    command = [sys.executable, "-m", "epidsl", "lsp", *(["--allow", library.parent] if allowed else [])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=project) as process:
        try:
            editor = Editor(process, project)
            editor.request("initialize", {"processId": None, "rootUri": project.as_uri(), "capabilities": {}})
            editor.notify("initialized", {})
            editor.open("a.epi", 'use "../elsewhere/library.epi"\n')
            assert [entry["code"] for entry in editor.diagnostics()] == codes
        finally:
            process.kill()
