"""What the figures share: colours, style, and turning one into files."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from xformer_lab.report.table import printable

# Okabe and Ito's blue and vermilion, which colour-blind readers can tell apart.
BLUE, VERMILION, GREY, LIGHT = "#0072b2", "#d55e00", "#5b6470", "#c9ced6"
COLOURS = {"better": BLUE, "worse": VERMILION, "": GREY}
MARKERS = {"better": "^", "worse": "v", "": "o"}
DPI = 160

_STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a $
    "pdf.fonttype": 42,  # venues refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": LIGHT,
    "axes.formatter.useoffset": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": "#eceef1",
    "axes.axisbelow": True,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    pdf: bytes
    png: bytes
    # Parts that each stand alone, with their names, so that a narrow page can reflow them.
    tiles: list[tuple[str, bytes]]


@contextmanager
def house_style() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        yield


def clipped(label: str, length: int) -> str:
    """Cut in the middle, since names that are alike mostly differ at their ends."""
    label, half = printable(label), (length - 1) // 2
    return label if len(label) <= length else f"{label[:half]}…{label[-half:]}"


Box = tuple[float, float, float, float]  # left, top, right and bottom, in inches from the top left


def develop(
    figure: Figure, title: str, caption: str, warning: str, tiles: list[tuple[str, Box]]
) -> Picture:
    """The figure must leave its top 0.25 inch free for `warning`."""
    top = 1 - 0.05 / figure.get_figheight()
    figure.text(0.99, top, warning, ha="right", va="top", size=8, color=VERMILION)
    figure.set_dpi(DPI)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    parts = [
        (label, _png(image.crop((left * DPI, top * DPI, right * DPI, bottom * DPI))))
        for label, (left, top, right, bottom) in tiles
    ]
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(title, caption, pdf.getvalue(), _png(image), parts)


def _png(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "png", compress_level=3, dpi=(DPI, DPI))
    return stream.getvalue()
