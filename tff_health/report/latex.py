"""A table as LaTeX, for the packages booktabs and graphicx."""

from tff_health.report.parts import Table

_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        **{char: f"{{{char}}}" for char in "[]*"},  # after a row's \\, these would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": r"$^2$",
        "≤": r"$\leq$",
        "\N{EN DASH}": "--",
    }
)


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def latex(table: Table) -> str:
    head, *body = [" & ".join(map(escaped, row)) + r" \\" for row in (table.headings, *table.cells)]
    columns = ("l" * table.labels).ljust(len(table.headings), "r")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escaped(table.caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        *[rf"\par\smallskip{{\footnotesize {escaped(table.note)}\par}}"] * bool(table.note),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
