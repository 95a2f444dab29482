"""Reading back what a plot has drawn, and what a page holds."""

from html.parser import HTMLParser
from itertools import combinations

import numpy as np


def texts(labels):
    return [label.get_text() for label in labels]


def bars(ax):
    return dict(zip(texts(ax.get_yticklabels()), [bar.get_width() for bar in ax.patches], strict=True))


def cells(ax):
    """The centres and values of a heat map's cells."""
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    return centres[..., 0], centres[..., 1], mesh.get_array()


def assert_readable(axes):
    """No axes' labels leave the figure or run into another's, and ticks' labels do not overlap."""
    axes = np.ravel(axes)
    figure = axes[0].figure
    figure.draw_without_rendering()
    boxes = [ax.get_tightbbox() for ax in axes]
    for ax, box in zip(axes, boxes, strict=True):
        assert figure.bbox.padded(1).count_contains(box.corners()) == 4
        assert ax.bbox.width > 1.5 * figure.dpi
        for axis in ax.xaxis, ax.yaxis:
            labels = [
                label.get_window_extent() for label in axis.get_ticklabels(which="both") if label.get_text()
            ]
            assert not any(a.overlaps(b) for a, b in combinations(labels, 2))
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


class Page(HTMLParser):
    """The text inside each kind of element, and all attributes."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.attributes, self._open = {}, [], None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self._open = tag
        self.texts.setdefault(tag, []).append("")
        self.attributes += attrs

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open:
            self.texts[self._open][-1] += data

    @property
    def facts(self):
        return dict(zip(self.texts["dt"], self.texts["dd"], strict=True))
