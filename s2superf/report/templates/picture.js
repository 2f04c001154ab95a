// The map layer that draws a result's sheets, each placed by three of its corners.
const SHRINK = 4;  // from one level of sheets to the next
const MOST_IN_VIEW = 48;

const PictureLayer = L.Layer.extend({
  onAdd(map) {
    this.canvas = element("canvas", { className: "picture" });
    map.getPane("tilePane").append(this.canvas);
    map.on("move zoom resize", this.draw, this);
  },

  // `shown` has the result, its details, the layer, the swipe's cut, and for a change the earlier pair.
  show(shown) {
    this.shown = shown;
    this.draw();
  },

  // From shares of a sheet's width and height to the screen.
  placing({ corners }) {
    const origin = this._map.getPixelBounds().min;
    const [a, b, c] = corners.map(([lat, lon]) => this._map.project(place(lat, lon)).subtract(origin));
    return new DOMMatrix([b.x - a.x, b.y - a.y, c.x - a.x, c.y - a.y, a.x, a.y]);
  },

  inView(level) {
    const screen = L.bounds([0, 0], this._map.getSize());
    return this.shown.details.sheets.filter(listed => {
      if (listed.level !== level) return false;
      const placing = this.placing(listed);
      const corners = [[0, 0], [0, 1], [1, 0], [1, 1]].map(([x, y]) => placing.transformPoint({ x, y }));
      return L.bounds(corners.map(({ x, y }) => [x, y])).intersects(screen);
    });
  },

  draw() {
    const map = this._map, size = map.getSize(), ratio = devicePixelRatio;
    Object.assign(this.canvas, { width: size.x * ratio, height: size.y * ratio });
    Object.assign(this.canvas.style, { width: `${size.x}px`, height: `${size.y}px` });
    L.DomUtil.setPosition(this.canvas, map.containerPointToLayerPoint([0, 0]));
    this.missing = 0;
    if (this.shown) {
      const { details } = this.shown, coarsest = d3.max(details.sheets, listed => listed.level) ?? 0;
      const metres = map.containerPointToLatLng([0, size.y / 2]).distanceTo(map.containerPointToLatLng([1, size.y / 2]));
      const fitting = Math.floor(Math.log(1.5 * metres / details.metres) / Math.log(SHRINK));
      let level = Math.max(0, Math.min(coarsest, fitting)), wanted = this.inView(level);
      while (wanted.length > MOST_IN_VIEW && level < coarsest) wanted = this.inView(++level);
      // Room for all that one view can need, or its sheets would push each other out for ever.
      Sheet.kept = 2 * (wanted.length + this.inView(coarsest).length) + MOST_IN_VIEW;
      const loading = wanted.some(listed => !Sheet.of(this.shown.result, listed).images);
      const standIns = loading && level < coarsest ? this.inView(coarsest) : [];
      for (const listed of [...standIns, ...wanted]) this.drawSheet(listed, size.x);
      this.canvas.dataset.level = level;
    }
    byId("stage").ariaBusy = this.missing > 0;
  },

  loaded(result, listed) {
    const sheet = Sheet.of(result, listed);
    if (sheet.images) return sheet;
    this.missing++;
    sheet.awaited ??= sheet.ready.then(() => {
      cancelAnimationFrame(this.frame);
      this.frame = requestAnimationFrame(() => this.draw());
    });
  },

  drawSheet(listed, width) {
    const { result, details, layer, cut, earlier } = this.shown, style = layerStyle(layer);
    const sheet = this.loaded(result, listed);
    const twin = style.change && earlier.details.sheets.find(other => other.file === listed.file);
    const before = twin && this.loaded(earlier.result, twin);
    if (!sheet || (style.change && !before)) return;
    const after = style.stops ? sheet.shaded(style, details.ranges[style.name], before) : sheet.photo("image");
    const divide = width * (cut ?? 0) / 100, placing = this.placing(listed);
    this.drawImage(after, placing, divide, width, !style.stops);
    // The original lies a little off, as each overpass does, and is moved to match.
    if (divide) this.drawImage(sheet.photo("before"), placing.translate(listed.shift[1], listed.shift[0]), 0, divide, false);
  },

  drawImage(image, placing, left, right, smooth) {
    if (!image) return;
    const context = this.canvas.getContext("2d");
    context.save();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.beginPath();
    context.rect(left, 0, right - left, this.canvas.height);
    context.clip();
    const { a, b, c, d, e, f } = placing;
    context.transform(a, b, c, d, e, f);
    context.imageSmoothingEnabled = smooth;
    // Half a screen pixel more all round, or hairlines would show between sheets.
    const [x, y] = [0.5 / Math.hypot(a, b), 0.5 / Math.hypot(c, d)];
    context.drawImage(image, -x, -y, 1 + 2 * x, 1 + 2 * y);
    context.restore();
  },

  // Lines of text about a point of the screen, always from the finest sheet.
  async valuesAt(point) {
    const { result, details } = this.shown ?? {};
    for (const listed of details?.sheets.filter(one => one.level === 0 && !one.pictures) ?? []) {
      const { x, y } = this.placing(listed).inverse().transformPoint(point);
      if (Math.min(x, y) < 0 || Math.max(x, y) >= 1) continue;
      const sheet = Sheet.of(result, listed);
      await sheet.ready;
      if (!sheet.images.mask || !sheet.code("mask", x, y)) break;
      const lines = Object.entries(details.ranges).map(([name, [low, high]]) => {
        const code = sheet.code(name, x, y), value = low + (code - 1) * (high - low) / 254;
        const beyond = name === "dates" ? "" : { 1: "≤ ", 255: "≥ " }[code] ?? "";
        return `${layerStyle(name).title}: ${code ? beyond + fixed(value, { dates: 0, uncertainty: 3 }[name] ?? 2) : "–"}`;
      });
      return sheet.code("filled", x, y) ? [...lines, "Filled from another date"] : lines;
    }
    return [];
  },
});
