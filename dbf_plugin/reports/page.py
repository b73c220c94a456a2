"""The page, header, tables and cards that every HTML report uses. All text is escaped here."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from ..core.errors import UnwritableOutputError
from ..core.provenance import Provenance
from ..core.staging import stage_files
from ..core.version import __version__
from ..vector.guard import validate_output
from ..vector.writer import translate_write_errors

MODALITY_TITLES = {"optical": "Optical", "sar": "SAR"}
STYLESHEET = """
@page { margin: 14mm 14mm 16mm;
  @bottom-right { content: counter(page) " / " counter(pages); font: 8pt sans-serif } }
* { box-sizing: border-box; print-color-adjust: exact }
body { font: 14px/1.45 system-ui, sans-serif; color: #1b2430; background: #fff;
  max-width: 62em; margin: 2em auto; padding: 0 1.2em }
header { border-bottom: 2px solid #1b2430; padding-bottom: .8em }
header > p { margin: 0; color: #566270 }
h1 { font-size: 1.9em; margin: 0 0 .4em; overflow-wrap: anywhere }
h2 { font-size: 1.3em; margin: 1.5em 0 .4em } h3 { font-size: 1em; margin: 1.2em 0 .3em }
h2, h3, h2 + p, h2 + dl { break-after: avoid }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1em 1.2em; margin: 0 }
dt { color: #566270 } dd { margin: 0; overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100%; margin: .5em 0;
  font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; border-bottom: 1px solid #d9dee4; text-align: right }
th { border-color: #1b2430; vertical-align: bottom } .text { text-align: left }
td:not(:first-child) { white-space: nowrap }
tr, figure, .card, .notice { break-inside: avoid }
.table { overflow-x: auto } .notice { background: #fff5dc; border-left: 4px solid #e0a100;
  padding: .4em .8em; margin: .6em 0; overflow-wrap: anywhere }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(19em, 1fr));
  gap: 1em; margin-top: 1em }
.card h3 { margin: 0 } .card p { margin: 0 0 .25em; color: #566270; font-size: .9em }
.figures { display: grid; grid-template-columns: 1fr 1fr; gap: 3px }
figure { margin: 0 } figure svg { display: block; width: 100% }
figcaption { color: #566270; font-size: .8em }
@media print { body { font-size: 8.5pt; max-width: none; margin: 0; padding: 0 }
  .table { overflow: visible } }
"""


def render_page(title: str, facts: Mapping[str, str], body_html: str, stylesheet: str = "") -> str:
    """Return a whole document, whose header lists `facts` under `title`."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLESHEET}{stylesheet}</style></head><body>"
        f"<header><p>DBF-YOLO {__version__}</p><h1>{escape(title)}</h1>{render_facts(facts)}"
        f"</header>{body_html}</body></html>"
    )


def render_facts(facts: Mapping[str, str]) -> str:
    items = (f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in facts.items())
    return f"<dl>{''.join(items)}</dl>"


def describe_provenance(provenance: Provenance) -> dict[str, str]:
    """Return the header facts of a result: its inputs and their dates, model and thresholds."""
    facts = describe_inputs(provenance)
    if model := provenance.get("model"):
        facts["Model"] = f"{model.get('name')} (SHA-256 {str(model.get('sha256'))[:12]})"
    if thresholds := provenance.get("thresholds"):
        facts["Thresholds"] = ", ".join(
            f"{name.replace('_', ' ')} {value:.2f}" for name, value in thresholds.items()
        )
    if created := provenance.get("created"):
        timestamp = created[:16].replace("T", " ")
        facts["Detected"] = f"{timestamp} UTC, by {provenance.get('software', 'DBF-YOLO')}"
    return facts


def describe_inputs(provenance: Provenance) -> dict[str, str]:
    inputs = provenance.get("inputs", {})
    return {
        title: f"{record['name']}, {record.get('date') or 'date unknown'}"
        for modality, title in MODALITY_TITLES.items()
        if (record := inputs.get(modality))
    }


def render_table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int = 1
) -> str:
    """The first `text_column_count` columns are aligned left, and the others right."""

    def render_row(cells: Sequence[str], tag: str) -> str:
        return "".join(
            f"<{tag}{' class=text' * (index < text_column_count)}>{escape(cell)}</{tag}>"
            for index, cell in enumerate(cells)
        )

    body = "".join(f"<tr>{render_row(cells, 'td')}</tr>" for cells in rows)
    return (
        f'<div class="table"><table><thead><tr>{render_row(titles, "th")}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def render_notice(text: str) -> str:
    return f'<p class="notice">{escape(text)}</p>'


def render_card(title: str, caption: str, figures_html: str) -> str:
    return (
        f'<div class="card"><h3>{escape(title)}</h3><p>{escape(caption)}</p>'
        f'<div class="figures">{figures_html}</div></div>'
    )


def render_gallery(cards: Iterable[str]) -> str:
    cards_html = "".join(cards)
    return cards_html and f'<div class="gallery">{cards_html}</div>'


def validate_report_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir() or path.is_dir():
        raise UnwritableOutputError(
            f"The report must be an .html file in an existing directory, got {path}."
        )
    validate_output(path, overwrite)


def write_page(path: Path, page: str) -> None:
    with translate_write_errors(path), stage_files(path.parent) as staging_directory:
        (staging_directory / path.name).write_text(page, "utf-8")
