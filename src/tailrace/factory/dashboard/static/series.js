// A factory's tracks and bucket quality for one range, kept up to date from frames.

import { HOUR } from "../web/time.js";
import { READINGS } from "./words.js";

const LONGEST_UNMERGED_HOURS = 48; // A frame's buckets do not fit those of a longer range.

const byValue = (a, b) => a[1] - b[1];

export class Series {
  #tracks = new Map();

  constructor({ from_ms, to_ms, bucket_ms, resolution, tracks, quality }) {
    this.hours = Math.round((to_ms - from_ms) / HOUR);
    this.bucketMs = bucket_ms;
    this.isBucketed = resolution === "buckets";
    this.isMerged = this.hours > LONGEST_UNMERGED_HOURS;
    this.quality = quality;
    this.merge(tracks);
  }

  /** Return whether anything that is drawn has changed. */
  apply({ samples, buckets, quality, now_ms }) {
    if (this.isMerged) return false;
    const since = now_ms - this.hours * HOUR - this.bucketMs;
    const tracks = this.isBucketed ? buckets : samples;
    this.quality = merged(this.quality, quality, since);
    this.merge(tracks, since);
    return tracks.length + quality.length > 0;
  }

  merge(tracks, since = 0) {
    for (const { metric, node, points } of tracks) {
      if (!this.#tracks.has(metric)) this.#tracks.set(metric, new Map());
      const byNode = this.#tracks.get(metric);
      const old = byNode.get(node) ?? [];
      // Two nodes may report at one instant, and then the chart must show the higher reading.
      const isReading = !this.isBucketed && READINGS.has(metric);
      const [under, over] = isReading ? [[], [...old, ...points].sort(byValue)] : [old, points];
      byNode.set(node, merged(under, over, since));
    }
  }

  points(metric, node = null) {
    return this.#tracks.get(metric)?.get(node) ?? [];
  }

  nodes(metrics) {
    return [
      ...new Set(metrics.flatMap((metric) => [...(this.#tracks.get(metric)?.keys() ?? [])])),
    ].sort();
  }
}

/** A new point replaces one with the same time, which is how a healed bucket redraws. */
export function merged(old, fresh, since = 0) {
  const byTime = new Map([...old, ...fresh].map((point) => [point[0], point]));
  return [...byTime.values()].filter(([time]) => time >= since).sort((a, b) => a[0] - b[0]);
}
