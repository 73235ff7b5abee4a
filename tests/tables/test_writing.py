import numpy as np
import pandas as pd
import pytest

from epidsl.data import write_csv


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3.0, -0.0, 0.1 + 0.2, -1.5e-7, 1e15, 1e300, np.nan], "3|0|0.30000000000000004|-1.5e-7|1000000000000000|1e+300|"),
        (pd.array([2**60 + 1, None], "Int64"), "1152921504606846977|"),
        (np.array([1, 2], np.uint8), "1|2"),
        ([True, False], "true|false"),
        ([True, None], "true|"),
        (pd.Categorical(["b", None, "=a"]), "b||'=a"),
        (pd.Categorical([2001.0, None]), "2001|"),
        ([-1.0, "-x", None, np.float64(2.5), 7, "-3"], "-1|'-x||2.5|7|-3"),
        (["=1+1", "+a", "@b", " =c", "\td", "a=b"], "'=1+1|'+a|'@b|' =c|\"'\td\"|a=b"),
        (["a,b", 'say "x"', "a;=b"], '"a,b"|"say ""x"""|"a;=b"'),
        (pd.to_datetime(["2020-01-02", None]), "2020-01-02|"),
        ([None, None], "|"),
        ([], ""),
    ],
)
def test_cells(tmp_path, values, expected):
    write_csv(pd.DataFrame({"=name": values}).assign(end=None), tmp_path / "t.csv")
    header, *rows = (tmp_path / "t.csv").read_text().split("\n")[:-1]
    assert (header, "|".join(row[:-1] for row in rows)) == ("'=name,end", expected)
