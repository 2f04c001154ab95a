// The map layer that draws a result's sheets.
const SHRINK = 4;  // from one level of sheets to the next
const MOST_IN_VIEW = 48;

// It shows a `right` side and, in a swipe, a `left` one up to the `cut`. A side has a result, its
// details and a layer, and may be the 10 m `original`, or a change from an `earlier` side.
const PictureLayer = CanvasLayer.extend({
  className: "picture",

  paint(size) {
    this.missing = 0;
    const { left, right, cut } = this.shown ?? {}, divide = left ? size.x * cut / 100 : 0;
    for (const [side, from, to] of [[left, 0, divide], [right, divide, size.x]].filter(([side, from, to]) => side && to > from)) {
      this.context.save();
      this.context.beginPath();
      this.context.rect(from, 0, to - from, size.y);
      this.context.clip();
      this.paintSide(side, size);
      this.context.restore();
    }
    byId("stage").ariaBusy = this.missing > 0;
  },

  paintSide(side, size) {
    const map = this._map, { result, details, layer } = side, coarsest = Math.max(0, ...details.sheets.map(listed => listed.level));
    const inView = level => details.sheets.filter(listed => listed.level === level && this.isInView(listed.corners));
    const metres = map.containerPointToLatLng([0, size.y / 2]).distanceTo(map.containerPointToLatLng([1, size.y / 2]));
    const fitting = Math.floor(Math.log(1.5 * metres / details.metres) / Math.log(SHRINK));
    let level = Math.max(0, Math.min(coarsest, fitting)), wanted = inView(level);
    while (wanted.length > MOST_IN_VIEW && level < coarsest) wanted = inView(++level);
    // Room for all that three results can need, or their sheets would push each other out for ever.
    Sheet.kept = 3 * (wanted.length + inView(coarsest).length) + MOST_IN_VIEW;
    const loading = wanted.some(listed => !Sheet.of(result, listed).images);
    for (const listed of [...loading && level < coarsest ? inView(coarsest) : [], ...wanted]) this.paintSheet(side, listed);
    for (const zone of layer === "zones" ? details.zones : []) this.paintZone(zone, details.zones.length);
    this.canvas.dataset.level = level;
  },

  loaded(result, listed) {
    const sheet = Sheet.of(result, listed);
    if (sheet.images) return sheet;
    this.missing++;
    sheet.awaited ??= sheet.ready.then(() => this.drawSoon());
  },

  paintSheet({ result, details, layer, original, earlier }, listed) {
    const style = layerStyle(layer), sheet = this.loaded(result, listed), matrix = placing(listed.corners, onScreen);
    const twin = style.change && earlier.details.sheets.find(other => other.file === listed.file);
    const before = twin && this.loaded(earlier.result, twin);
    if (!sheet || (style.change && !before)) return;
    const name = !original ? style.name : style.stops ? `before:${style.name}` : "before";
    const image = style.stops ? sheet.shaded(name, style.stops, details.ranges[style.name], before) : sheet.photo(name);
    // The original lies a little off, as each overpass does, and is moved to match.
    this.drawImage(image, original ? matrix.translate(listed.shift[1], listed.shift[0]) : matrix, !original && !style.stops);
  },

  paintZone({ geometry, properties }, count) {
    const path = new Path2D(pathOf(geometry, onScreen));
    Object.assign(this.context, { fillStyle: `${zoneColour(properties.zone, count)}d9`, strokeStyle: "#fff" });
    this.context.fill(path, "evenodd");
    this.context.stroke(path);
  },

  // Lines of text about a point of the screen, always from the finest sheet of the side there.
  async valuesAt(point) {
    const { left, right, cut } = this.shown ?? {}, onLeft = left && point.x < this._map.getSize().x * cut / 100;
    const { result, details, original } = (onLeft ? left : right) ?? {};
    for (const listed of details?.sheets.filter(one => one.level === 0 && !one.pictures) ?? []) {
      const matrix = placing(listed.corners, onScreen).translate(...original ? listed.shift.toReversed() : [0, 0]);
      const { x, y } = matrix.inverse().transformPoint(point);
      if (Math.min(x, y) < 0 || Math.max(x, y) >= 1) continue;
      const sheet = Sheet.of(result, listed), prefix = original ? "before:" : "";
      await sheet.ready;
      if (!sheet.images.mask || !sheet.code("mask", x, y)) break;
      const lines = Object.entries(details.ranges).filter(([name]) => sheet.images[prefix + name]).map(([name, [low, high]]) => {
        const code = sheet.code(prefix + name, x, y), value = low + (code - 1) * (high - low) / 254;
        const beyond = name === "dates" ? "" : { 1: "≤ ", 255: "≥ " }[code] ?? "";
        return `${layerStyle(name).title}: ${code ? beyond + fixed(value, { dates: 0, uncertainty: 3 }[name] ?? 2) : "–"}`;
      });
      return !original && sheet.code("filled", x, y) ? [...lines, "Filled from another date"] : lines;
    }
    return [];
  },
});
