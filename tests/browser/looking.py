"""Reading a page as a person does: by titles, by pointing, and by the pixels of its charts."""

from factory.plant import ms

_WITH_MARGIN = 1.005  # An axis runs on a little after the present.

# The rows of one column of the canvas that have a line's colour. A band is too faint to count.
INK = """(plot, [share, hue]) => {
  const [canvas, over] = [plot.querySelector("canvas"), plot.querySelector(".u-over")];
  const x = Math.round(over.offsetLeft + share * over.clientWidth);
  const column = [x, over.offsetTop, 1, over.clientHeight + 1];
  const { data } = canvas.getContext("2d").getImageData(...column);
  const hex = getComputedStyle(plot).getPropertyValue(`--${hue}`);
  const wanted = [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16));
  const rows = [...Array(data.length / 4).keys()];
  const fits = (y) => wanted.every((part, i) => Math.abs(data[4 * y + i] - part) < 40);
  return rows.filter((y) => data[4 * y + 3] > 55 && fits(y)).map((y) => 1 - y / over.clientHeight);
}"""


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


class Chart:
    """A chart that ends at the site's present, and spans some hours."""

    def __init__(self, page, title, site, hours):
        self.panel, self._site, self._span_ms = panel(page, title), site, hours * 3_600_000
        self.legend, self.tip = self.panel.locator(".legend").first, self.panel.locator(".tip")

    def ink(self, second, hue):
        """Return the heights, from 0 to 1, at which this colour is painted at a time."""
        return self.panel.locator(".plot").evaluate(INK, [self._share(second), hue])

    def point_at(self, second):
        over = self.panel.locator(".u-over")
        over.hover(position={"x": self._share(second) * over.bounding_box()["width"], "y": 10})
        return self.tip

    def _share(self, second):
        return (1 - (ms(self._site.now) - ms(second)) / self._span_ms) / _WITH_MARGIN


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
