"""The commands that help to write a spec: `init`, `fmt` and `lsp`."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from epidsl.cli import Status
from epidsl.cli.many import Outcome, for_each, spec_files
from epidsl.cli.options import Allow, Flag
from epidsl.common.diagnostics import Code, fault
from epidsl.language.access import ALLOW_VARIABLE, Access
from epidsl.language.load import read_encoded


def init(file: Path, /) -> int:
    """Print a starter spec for a data file, to be saved in the working folder.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx, xls or Parquet file.
    """
    from epidsl.tooling.init import starter_spec

    # Windows would write a redirected spec in a code page that may lack its column names.
    sys.stdout.buffer.write(starter_spec(file).encode())
    return Status.DONE


def fmt(*specs: Path, check: Flag = False, allow: Allow = None) -> int:
    """Give specs the one layout, keeping their comments and their meaning.

    Parameters
    ----------
    specs
        The specs to lay out, or folders of them.
    check
        Write nothing, and exit with 3 if a spec would change.
    """
    from epidsl.language.syntax.formatter import formatted
    from epidsl.tooling.files import replace_file

    def format_one(path: Path) -> Outcome:
        Access.around(path, allow or ()).require(path, str(path))
        text, encoding = read_encoded(path)
        if (laid_out := formatted(text, str(path))) == text:
            return Outcome(Status.DONE, "unchanged", worth_a_line=False)
        if check:
            return Outcome(Status.NO, "would change")
        replace_file(path, laid_out.encode(encoding))
        return Outcome(Status.DONE, "formatted")

    return for_each(spec_files(specs), format_one)


def lsp(*, allow: Allow = None) -> int:
    """Start the language server on standard input and output, for an editor."""
    if find_spec("pygls") is None:
        raise fault(Code.SYSTEM, "the language server needs pygls", None, "install epidsl with its `lsp` extra")
    from epidsl.tooling.lsp import server

    # Every spec that the server checks is to have these, as if the editor had set the variable.
    os.environ[ALLOW_VARIABLE] = os.pathsep.join([os.getenv(ALLOW_VARIABLE, ""), *map(str, allow or ())])
    # The server closes its output when it ends, and the command line still needs its own.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
    return Status.DONE
