// Map layers that draw pictures, each placed by three of its corners.
const CanvasLayer = L.Layer.extend({
  onAdd(map) {
    this.canvas = element("canvas", { className: this.className });
    this.context = this.canvas.getContext("2d");
    map.getPane("tilePane").append(this.canvas);
    map.on("move zoom resize", this.draw, this);
  },

  show(shown) {
    this.shown = shown;
    this.draw();
  },

  draw() {
    const map = this._map, size = map.getSize(), ratio = devicePixelRatio;
    Object.assign(this.canvas, { width: size.x * ratio, height: size.y * ratio });
    Object.assign(this.canvas.style, { width: `${size.x}px`, height: `${size.y}px` });
    L.DomUtil.setPosition(this.canvas, map.containerPointToLayerPoint([0, 0]));
    this.context.scale(ratio, ratio);
    this.paint(size);
  },

  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  },

  isInView(corners) {
    const matrix = placing(corners, onScreen), points = [[0, 0], [0, 1], [1, 0], [1, 1]].map(([x, y]) => matrix.transformPoint({ x, y }));
    return L.bounds(points.map(({ x, y }) => [x, y])).intersects(L.bounds([0, 0], this._map.getSize()));
  },

  drawImage(image, matrix, smooth) {
    if (!image) return;
    const { context } = this, { a, b, c, d, e, f } = matrix;
    context.save();
    context.transform(a, b, c, d, e, f);
    context.imageSmoothingEnabled = smooth;
    // Half a screen pixel more all round, or hairlines would show between sheets.
    const [x, y] = [0.5 / Math.hypot(a, b), 0.5 / Math.hypot(c, d)];
    context.drawImage(image, -x, -y, 1 + 2 * x, 1 + 2 * y);
    context.restore();
  },
});

const MOST_SURROUNDINGS = 400;  // in view; with more, each would be a speck

// The ground around the fields, at 10 m.
const SurroundingsLayer = CanvasLayer.extend({
  className: "surroundings",

  // Hundreds can come at once, and each redrawing takes in all of them.
  arrived() {
    this.waiting ??= setTimeout(() => { this.waiting = null; this.draw(); }, 100);
  },

  paint() {
    const seen = FIELDS.map(field => field.around).filter(around => around && this.isInView(around.corners));
    for (const around of seen.length > MOST_SURROUNDINGS ? [] : seen) {
      around.image ??= element("img", { src: address(around.file), onload: () => this.arrived() });
      if (around.image.naturalWidth) this.drawImage(around.image, placing(around.corners, onScreen), true);
    }
  },
});
