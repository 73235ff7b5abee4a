"""Random specs. They follow the IR's own types most of the time, so that they get past the first error."""

import re
from pathlib import Path

from epidsl.common.diagnostics import Code, fault
from epidsl.language.check import check_spec
from epidsl.language.check.expectation import expectation, setting_expectation
from epidsl.language.ir.base import Node, operations, subclasses
from epidsl.language.ir.expressions import FUNCTIONS
from epidsl.language.ir.kinds import DECLARED

PRELUDE = """param p = 3
param columns = [x, z]
data d = read("d.csv") |> series(time = t, by = [place])
steps s = filter(y > 0)
transform t1 = log()
model m = bp(inputs = [x])
model piped = t1 |> m
goal fit = regress(target = d.y, models = [m])
"""
ODDITIES = [
    "0", "-1", "1e308", "1e999", "99999999999999999999", "0.5", "20%", '""', '"x"', "none", "true", "auto", "[]", "[[]]", "1..3",
    "3..1", "2020-03", "2020-03..2020-05-01", "2020-03-11T10:00", "0min", "2h", "x..z", "d", "d.y", "fit.m", "fit.metrics", "m",
    "m()", "piped(lags = 2)", "s", "t1", "p", "columns", "`a b`", "tune([1, 2])", "tune([])", "each([1, 2])",
    "tune([none, auto])",
    "1 / 0", "0 ^ -1",
    "x |> t1", "(d |> s).y", "not x", "x in []", "[tune(1..2)]", "(-8) ^ 0.5", "fit(seed = 1)", "d(path = 1)", "[x, [z]]",
]  # fmt: skip
FORMS = {
    "Column": ["x", "y", "z", "`a b`"],
    "ColumnRange": ["x..z"],
    "Date": ["2020-03-11"],
    "Duration": ["2h", "7d", "1.5min"],
    "Interval": ["0..10", "-1..0.5"],
    "Window": ["2001..2006", "2020-01..2020-06"],
    "Lines": ["2..9"],
    "FilePath": ['"e.csv"'],
    "Lags": ["3", "[1, 12]", "2..4", "0"],
    "TableColumn": ["d.y"],
    "GoalName": ["fit"],
    "FittedModel": ["fit.m"],
    "Claim": ["m.mae < 3", "not m.y.rmse > 1"],
    "TableNode": ["d", "fit.predictions", "{TableNode} |> {Step}"],
    "Step": ["s", "{Step} |> {Step}"],
    "Transform": ["t1", "{Transform} |> {Transform}"],
    "ModelNode": ["m", "piped(hidden = [2])", "{Transform} |> {ModelNode}"],
    "NamedModel": ["m", "{ModelNode}"],
    "Input": ["columns", "x..z", "{Expr}", "[x, z] |> {Transform}"],
    "Expr": [
        "x", "-2", "p", '"a"', "sum(y)", "({Expr})", "-{Expr}", "{Expr} - {Expr}", "{Expr} ^ {Expr}",
        "{Expr} / {Expr}", "(not {Expr})",
        "({Expr} < {Expr})", "({Expr} or {Expr})", "({Expr} and {Expr})", "(x in [1, 2..3])", "({Expr} not in 1..5)",
        *(f"{name}({', '.join(['{Expr}'] * function.least)})" for name, function in list(FUNCTIONS.items())[::4]),
    ],
}  # fmt: skip
SCALARS = {bool: ["true", "false"], int: ["4", "5", "24", "p + 2"], float: ["0.25", "50%", "1"], str: ['"text"']}
TOKEN = re.compile(r'"[^"\n]*"|`[^`\n]+`|\d[\d:T-]*\d(?![\w.%])|[\w%]+(?:\.\d\w*)?|\|>|[=!<>]=|\.\.|\S|\n')


def checked(text, **files):
    def read(path):
        if path.stem != "spec" and path.stem not in files:
            raise fault(Code.UNREADABLE_SPEC, f"there is no file {path}")
        return files.get(path.stem, text)

    return check_spec(Path("spec.epi"), read)


class Generator:
    def __init__(self, random, oddity):
        self.random, self.oddity = random, oddity

    def spec(self):
        kind = self.random.choice([*DECLARED, "model", "goal"])
        goal = self.random.choice(["forecast", "regress", "classify"])
        tail = f"goal g = {goal}(target = d.y, models = [new])\n" * (kind == "model")
        return f"{PRELUDE}{kind} new = {self.node(DECLARED[kind], 0)}\n{tail}"

    def value(self, expected, depth):
        if self.random.random() < self.oddity:
            return self.random.choice(ODDITIES)
        makers = [lambda word=word: word if word.isidentifier() else f'"{word}"' for word in expected.choices[:2]]
        makers += [lambda: "none"] * expected.optional
        makers += [lambda scalar=scalar: self.random.choice(SCALARS[scalar]) for scalar in expected.scalars]
        makers += [lambda kind=kind: self.node(kind, depth + 1) for kind in expected.nodes] * 2
        if expected.element:
            makers.append(lambda: f"[{', '.join(self.value(expected.element, depth) for _ in range(self.random.randint(1, 2)))}]")
        return self.random.choice(makers)()

    def node(self, kind, depth):
        forms, calls = FORMS.get(kind.__name__, []), list(operations(kind).values())
        if forms and (depth > 3 or not calls or self.random.random() < 0.4):
            form = forms[0] if depth > 3 else self.random.choice(forms)
            return re.sub(r"\{(\w+)\}", lambda part: self.value(expectation(kind_named(part[1])), depth), form)
        call = self.random.choice(calls)
        settings = [
            f"{name} = {self.setting(setting_expectation(call, field), depth)}"
            for name, field in call.named_settings().items()
            if call.__pydantic_fields__[field].is_required() or self.random.random() < 0.2
        ]
        if call.op == "equations":
            settings.append(f"a ~ normal(0, 1), observed ~ normal(a + {self.value(expectation(kind_named('Expr')), depth)}, 1)")
        elif call.open_setting:
            entry = setting_expectation(call, call.open_setting).element.nodes[0]
            settings.append(f"w = {self.value(setting_expectation(entry, 'value'), depth)}")
        return self.random.choice(["{}({})", "{} {{{}}}"]).format(call.op, ", ".join(settings))

    def setting(self, expected, depth):
        if self.random.random() < 0.06:
            return f"tune([{self.value(expected, depth)}, {self.value(expected, depth)}])"
        return self.value(expected, depth)


def kind_named(name):
    return next(kind for kind in subclasses(Node) if kind.__name__ == name)


def mutated(text, random):
    tokens = TOKEN.findall(text)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(tokens) // 2, len(tokens))
        tokens[at : at + random.randint(0, 2)] = random.choices(
            [*tokens, *ODDITIES, *"，\0\r\t'\"`#\x0c\u2028"], k=random.randint(0, 2)
        )
    return " ".join(tokens)


def scattered(text, random):
    """The same spec with comments and line breaks wherever the grammar lets a line end."""
    pieces = []
    for number, token in enumerate(TOKEN.findall(text)):
        noise = random.choice(["\n", "\n\n", f" # {number}\n", f"\n# {number}\n", f" #{number}\n\n  ## more\n", *[" "] * 12])
        breaks_after = token in ("(", "[", "{", ",", "=", "|>", "and", "or", "/", "\n")
        pieces.append(token + noise if breaks_after else noise + token if token in ")]}" else token + " ")
    return "".join(pieces)
