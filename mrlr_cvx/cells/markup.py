"""The HTML that the report is made of. Every text that is given here is escaped."""

import base64
from collections.abc import Hashable, Mapping, Sequence
from html import escape
from string import Template

import pandas as pd
from pandas.api.types import is_numeric_dtype

from mrlr_cvx.files import begins_with

IS_REPORT = begins_with(rb"<!doctype html>.*<title>Cell type model</title>")
_MOST_NAMES, _PIXELS_PER_INCH = 8, 96
_PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Cell type model</title>
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1150px; margin: 2em auto; padding: 0 1em;
  color: #1c1c1c; background: white; overflow-wrap: break-word }
h2 { margin-top: 2em; border-bottom: 2px solid #24557f }
h3 { margin: 2em 0 0 }
p { max-width: 54em }
a { color: #24557f }
img { max-width: 100%; display: block; margin: 1em 0 }
pre { background: #f5f5f5; padding: 1em; white-space: pre-wrap }
nav ul { list-style: none; padding: 0 }
nav small { color: #666 }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px }
th, td { border-bottom: 1px solid #ddd; padding: 2px 8px; text-align: left; vertical-align: top }
th { vertical-align: bottom; border-bottom-color: #666 }
td:first-child { font-weight: 600 }
.number { text-align: right; font-variant-numeric: tabular-nums }
td.number, td.word { white-space: nowrap }
input { font: inherit; padding: 4px 8px; margin-bottom: 1em; width: 20em; max-width: 90% }
@media print { input { display: none } h2, h3 { break-after: avoid } tr { break-inside: avoid } }
</style>
<h1>Cell type model</h1>
$body
<script>
document.getElementById("filter")?.addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of document.querySelectorAll("#filter + div tbody tr"))
    row.hidden = !row.textContent.toLowerCase().includes(wanted);
});
</script>
</html>
""")
# It filters the table that follows it.
FILTER = '<input id="filter" type="search" placeholder="Filter the rows" aria-label="Filter">'


def page(parts: Sequence[str]) -> str:
    """The parts are HTML, from the other functions here."""
    return _PAGE.substitute(body="\n".join(parts))


def element(tag: str, text: str, target: str | None = None) -> str:
    attribute = "" if target is None else f' id="{escape(target)}"'
    return f"<{tag}{attribute}>{escape(text)}</{tag}>"


def contents(entries: Sequence[tuple[str, int, str, str]]) -> str:
    """Each entry has a target, a depth, a title and a remark."""
    items = (
        f'<li style="padding-left: {1.2 * min(depth, 8):.1f}em"><a href="#{escape(target)}">'
        f"{escape(title)}</a> {element('small', remark)}</li>"
        for target, depth, title, remark in entries
    )
    return f"<nav><ul>{''.join(items)}</ul></nav>"


def image(description: str, png: bytes, inches: float) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    width = round(_PIXELS_PER_INCH * inches)
    return f'<img alt="{escape(description)}" width="{width}" src="{source}">'


def some_names(names: Sequence[Hashable]) -> str:
    shown = "; ".join(map(str, names[:_MOST_NAMES]))
    return shown + f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)


def table(frame: pd.DataFrame, formats: Mapping[str, str]) -> str:
    """Numbers have two decimals, unless `formats` says otherwise for their column."""

    def cell(heading: str, value: object) -> str:
        if isinstance(value, tuple):
            return element("td", some_names(value))
        if isinstance(value, str):
            return f'<td class="{"word" if len(value) < 20 else "text"}">{escape(value)}</td>'
        text = "–" if pd.isna(value) else format(value, formats.get(heading, ".2f"))
        return f'<td class="number">{text}</td>'

    head = "".join(
        f'<th class="{"number" if is_numeric_dtype(column) else "text"}">{escape(heading)}</th>'
        for heading, column in frame.items()
    )
    rows = "\n".join(
        f"<tr>{''.join(map(cell, frame.columns, row))}</tr>"
        for row in frame.itertuples(index=False)
    )
    return f'<div class="table"><table><thead><tr>{head}</thead><tbody>{rows}</tbody></table></div>'
