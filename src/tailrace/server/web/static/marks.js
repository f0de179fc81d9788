// What is painted on a chart besides its lines: limits, and the quality of each stretch of time.
// A mark is {from, to, kind, share, text}. Complete is solid, partial is hatched, empty is blank,
// and firing is red.

const LEAST_WIDTH = 2;
const HATCH_STEP = 5;

const colours = new Map(); // Asking the browser would make it work out the page's styles each time.

export function colour(name) {
  const root = document.documentElement;
  const key = `${root.dataset.theme} ${name}`;
  if (!colours.has(key)) colours.set(key, getComputedStyle(root).getPropertyValue(`--${name}`));
  return colours.get(key);
}

export const font = (size) => `${size}px ${colour("sans")}`;

/** Paint inside the plot's frame, in CSS pixels. */
export function inFrame(plot, paint) {
  const { ctx, bbox } = plot;
  const [width, height] = [bbox.width / uPlot.pxRatio, bbox.height / uPlot.pxRatio];
  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
  ctx.beginPath();
  ctx.rect(0, 0, width, height);
  ctx.clip();
  ctx.setLineDash([]);
  Object.assign(ctx, { lineWidth: 1, font: font(11), textAlign: "center", textBaseline: "top" });
  paint(ctx, width, height);
  ctx.restore();
}

export function extent(plot, { from, to }) {
  const left = plot.valToPos(from, "x");
  return [left, Math.max(plot.valToPos(to, "x") - left, LEAST_WIDTH)];
}

function hatch(ctx, left, top, width, height, alpha) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(left, top, width, height);
  ctx.clip();
  ctx.beginPath();
  const start = Math.max(left, 0) - height;
  const end = Math.min(left + width, ctx.canvas.width);
  for (let x = start - (start % HATCH_STEP); x < end; x += HATCH_STEP) {
    ctx.moveTo(x, top + height);
    ctx.lineTo(x + height, top);
  }
  Object.assign(ctx, { strokeStyle: colour("warning"), globalAlpha: alpha }).stroke();
  ctx.restore();
}

/** Write over a mark's visible part, if there is room. */
function label(ctx, text, left, width, frameWidth, top) {
  const [from, to] = [Math.max(left, 0), Math.min(left + width, frameWidth)];
  const [middle, needed] = [(from + to) / 2, ctx.measureText(text).width + 8];
  if (!text || needed > to - from) return;
  Object.assign(ctx, { fillStyle: colour("panel") }).fillRect(
    middle - needed / 2,
    top - 2,
    needed,
    15,
  );
  Object.assign(ctx, { fillStyle: colour("text") }).fillText(text, middle, top);
}

/** Behind the lines of a chart. */
export function paintStretches(plot, marks) {
  inFrame(plot, (ctx, frameWidth, height) => {
    for (const mark of marks.filter(({ kind }) => kind !== "complete")) {
      const [left, width] = extent(plot, mark);
      ctx.fillStyle = mark.kind === "firing" ? `${colour("danger")}38` : colour("shade");
      if (mark.kind === "partial") hatch(ctx, left, 0, width, height, 0.45);
      else ctx.fillRect(left, 0, width, height);
      label(ctx, mark.text, left, width, frameWidth, height / 2 - 6);
    }
  });
}

/** A chart of its own: each bar is as high as its share of the expected samples. */
export function paintBars(plot, marks) {
  inFrame(plot, (ctx, frameWidth, height) => {
    const [good, warning, danger] = ["good-soft", "warning", "danger"].map(colour);
    for (const mark of marks) {
      const [left, whole] = extent(plot, mark);
      const width = whole > 5 ? whole - 1.5 : whole;
      const top = Math.min(height * (1 - mark.share), height - 4);
      ctx.fillStyle = mark.kind === "complete" ? good : danger;
      if (mark.kind === "partial") {
        hatch(ctx, left, top, width, height - top, 1);
        Object.assign(ctx, { strokeStyle: warning }).strokeRect(
          left + 0.5,
          top + 0.5,
          width - 1,
          height - top - 1,
        );
      } else ctx.fillRect(left, top, width, height - top);
      if (mark.kind !== "complete") label(ctx, mark.text, left, width, frameWidth, height / 2 - 6);
    }
  });
}

/** A guide is {value, text, tone, isFloor}. Its text goes on the side where values should not be. */
export function paintGuides(plot, guides) {
  inFrame(plot, (ctx, width, height) => {
    ctx.textAlign = "left";
    const written = [];
    for (const { value, text, tone, isFloor } of guides) {
      const y = Math.round(plot.valToPos(value, "y")) + 0.5;
      if (y < 0 || y > height) continue;
      Object.assign(ctx, { strokeStyle: colour(tone), fillStyle: colour(tone), lineWidth: 1 });
      ctx.setLineDash([4, 4]);
      ctx.stroke(new Path2D(`M0 ${y}H${width}`));
      ctx.setLineDash([]);
      const top = y < 14 || (isFloor && y + 16 < height) ? y + 4 : y - 13;
      const near = written.filter((it) => Math.abs(it.top - top) < 13);
      const left = Math.max(4, ...near.map((it) => it.right + 10));
      written.push({ top, right: left + ctx.measureText(text).width });
      Object.assign(ctx, { strokeStyle: colour("panel"), lineWidth: 3 });
      ctx.strokeText(text, left, top);
      ctx.fillText(text, left, top);
    }
  });
}
