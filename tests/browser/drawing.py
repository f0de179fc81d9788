"""Reading the charts of a page whose range is in its address."""

from urllib.parse import parse_qs, urlsplit

from browser.looking import INK, panel

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
ODD = "<b>it's ${x}`ü\"</b>"


def asked(page):
    return {name: values[-1] for name, values in parse_qs(urlsplit(page.url).query).items()}


def settled(page):
    page.wait_for_selector(".board[aria-busy=false]")
    return page


class Plot:
    def __init__(self, page, title):
        self.page, self.panel = settled(page), panel(page, title)
        self.over = self.panel.locator(".u-over")

    def ink(self, time_ms, hue="line-0"):
        """Return the heights, from 0 to 1, that have this colour within a pixel of a time."""
        share, pixel = self._share(time_ms), 1 / self.over.bounding_box()["width"]
        plot = self.panel.locator(".plot")
        return [y for by in (-1, 0, 1) for y in plot.evaluate(INK, [share + by * pixel, hue])]

    def point_at(self, time_ms):
        self.over.hover(position={"x": self._x(time_ms), "y": 5})
        return self.panel.locator(".tip")

    def drag(self, from_ms, to_ms):
        box, mouse, end = self.over.bounding_box(), self.page.mouse, self._x(to_ms)
        mouse.move(box["x"] + self._x(from_ms), box["y"] + 10)
        mouse.down()
        mouse.move(box["x"] + end, box["y"] + 10, steps=3)
        mouse.up()

    def _x(self, time_ms):
        return self._share(time_ms) * self.over.bounding_box()["width"]

    def _share(self, time_ms):
        from_ms, to_ms = (int(asked(self.page)[name]) for name in ("from", "to"))
        return (time_ms - from_ms) / (to_ms - from_ms)
