"""The look that every figure shares, and turning a figure into bytes."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from mosearch.reporting.palette import FAINT, INK, MUTED

# Matplotlib's own font has no Chinese, Japanese or Korean; each system ships one of these.
WIDE_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"}

STYLE: dict[str, Any] = {
    "font.family": ["sans-serif", *sorted(WIDE_FONTS & set(fontManager.get_font_names()))],
    "font.size": 9.5,
    "text.parse_math": False,  # a class named $x$ is text
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#b8c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "savefig.dpi": 160,
    "svg.fonttype": "none",
    "svg.hashsalt": "mosearch",
    "pdf.fonttype": 42,
}
# Without dates, the same run gives the same bytes.
METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are built and rendered inside this; a caller's own settings come back after it."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render(figure: Figure, image_format: str, signature: str = "") -> bytes:
    """The file's content, with the signature of the run that it shows among its metadata."""
    content = io.BytesIO()
    metadata = METADATA[image_format] | ({"Title": signature} if signature else {})
    figure.savefig(content, format=image_format, metadata=metadata)
    return content.getvalue()
