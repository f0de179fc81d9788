// A factory's newest images.

import { h, show } from "../web/dom.js";
import { panel } from "../web/parts.js";
import { moment } from "../web/time.js";
import { Recent } from "./recent.js";

const keyOf = (image) => `${new Date(image.source_timestamp).toISOString()} ${image.s3_key}`;

export class Gallery {
  #body = h(".gallery");
  #absent = new Set(); // Addresses of images that a message named, but that were never uploaded.
  element = panel("Snapshot images", this.#body);

  constructor(path) {
    this.path = path;
    this.images = new Recent(path, "images", { keyOf, limit: 12, onChange: () => this.#draw() });
    addEventListener("appearance", () => this.#draw());
    this.#draw();
  }

  load() {
    this.#absent.clear();
    this.images.load();
  }

  #draw() {
    const figures = (images) => images.map((image) => this.#figure(image));
    show(this.#body, this.images.content(figures, "This factory has sent no images."));
  }

  #figure(image) {
    const src = `${this.path}/image?key=${encodeURIComponent(image.s3_key)}`;
    const onerror = () => {
      this.#absent.add(src);
      this.#draw();
    };
    const picture = this.#absent.has(src)
      ? h(".absent", "Not in the store")
      : h(
          "a",
          { href: src },
          h("img", { loading: "lazy", src, alt: `Snapshot of ${image.event_type}`, onerror }),
        );
    const caption = h(
      "figcaption",
      h("b.text", image.event_type),
      h("span.muted", moment(Date.parse(image.source_timestamp))),
    );
    return h("figure", { "data-key": keyOf(image) }, picture, caption);
  }
}
