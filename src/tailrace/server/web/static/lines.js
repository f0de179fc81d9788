// From points to what is plotted. A point is [time, value], or [start, mean, min, max] of a bucket.

const STEP_EDGE_MS = 0.005;

/**
 * Return a line's columns, with a null wherever points are over `gapMs` apart. A bucket is drawn
 * at its middle, and reaches out to its own edge where it has no neighbour.
 */
export function columnsOf(points, { gapMs, bucketMs, isStep, untilMs }) {
  if (isStep && !bucketMs) return stepsOf(points, untilMs);
  const columns = bucketMs ? [[], [], [], []] : [[], []];
  const add = (time, point) =>
    columns.forEach((column, i) => column.push(i ? (point?.[i] ?? null) : time));
  const isApart = (a, b) => !a || !b || b[0] - a[0] > gapMs;
  points.forEach((point, i) => {
    const [time] = point;
    if (bucketMs && isApart(points[i - 1], point)) add(time, point);
    add(time + bucketMs / 2, point);
    if (!isApart(point, points[i + 1])) return;
    if (bucketMs) add(time + bucketMs, point);
    if (points[i + 1]) add(time + bucketMs + 0.5, null);
  });
  return columns;
}

/** Each value holds until just before the next, and the last one until `untilMs`. */
function stepsOf(points, untilMs) {
  const [times, values] = [[], []];
  points.forEach(([time, value], i) => {
    const end = i + 1 < points.length ? points[i + 1][0] - STEP_EDGE_MS : untilMs;
    for (const at of end > time ? [time, end] : [time]) {
      times.push(at);
      values.push(value);
    }
  });
  return [times, values];
}

/** Return the point that holds at a time, if any does. Nothing holds in a gap. */
export function pointAt(points, time, { gapMs, bucketMs, isStep, untilMs }) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle][0] <= time) low = middle + 1;
    else high = middle;
  }
  const [before, after] = [points[low - 1], points[low]];
  if (bucketMs) return before && time < before[0] + bucketMs ? before : undefined;
  if (isStep) return after || time <= untilMs ? before : undefined;
  const nearest = !before || (after && after[0] - time < time - before[0]) ? after : before;
  return nearest && Math.abs(nearest[0] - time) <= gapMs / 2 ? nearest : undefined;
}

/**
 * Return where a cursor that moves from one time towards another must stop on a line: at the first
 * peak or dip of at least `least`, or at the first point after a gap. With neither, return `to`.
 */
export function nextStop(points, from, to, least, content) {
  const passed = points.filter(([time]) => (time - from) * (to - time) > 0);
  if (to < from) passed.reverse();
  const start = pointAt(points, from, content);
  if (!start) return passed[0]?.[0] ?? to;
  let peak = null;
  for (const point of passed) {
    if (!peak) {
      if (Math.abs(point[1] - start[1]) >= least) peak = point;
      continue;
    }
    const beyond = (point[1] - peak[1]) * Math.sign(peak[1] - start[1]);
    if (beyond > 0) peak = point;
    else if (beyond <= -least) break;
  }
  return peak?.[0] ?? to;
}

/** Return the indexes of the values that have no neighbour, which a line alone would not show. */
export function loners(values) {
  const present = [];
  values.forEach((value, i) => value !== undefined && present.push(i));
  const isNull = (at) => values[present[at]] == null;
  return present.filter((_, at) => !isNull(at) && isNull(at - 1) && isNull(at + 1));
}
