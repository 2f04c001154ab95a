// Geometry that the map and the printed maps share.
const polygonsOf = ({ type, coordinates }) => type === "Polygon" ? [coordinates] : coordinates;
const someLongitude = test => FIELDS.some(field => test(polygonsOf(field.outline)[0][0][0][0]));
const acrossTheDateLine = someLongitude(lon => lon < -170) && someLongitude(lon => lon > 170);
const place = (lat, lon) => L.latLng(lat, acrossTheDateLine && lon < 0 ? lon + 360 : lon);
const shapesOf = (features, style) => L.geoJSON(features, { style, coordsToLatLng: ([lon, lat]) => place(lat, lon) });

// [lat, lon] in the middle of its widest stretch, since a bent shape's own centre may lie outside.
function pointInside(geometry) {
  let best = { width: -1 };
  for (const rings of polygonsOf(geometry)) {
    const lats = rings[0].map(([, lat]) => lat), lat = (Math.min(...lats) + Math.max(...lats)) / 2;
    const edges = rings.flatMap(ring => ring.slice(1).map((end, n) => [ring[n], end]));
    const crossings = edges.filter(([a, b]) => a[1] > lat !== b[1] > lat).map(([a, b]) => a[0] + (b[0] - a[0]) * (lat - a[1]) / (b[1] - a[1])).sort((a, b) => a - b);
    for (let n = 0; n < crossings.length; n += 2) {
      const width = crossings[n + 1] - crossings[n];
      if (width > best.width) best = { width, point: [lat, crossings[n] + width / 2] };
    }
  }
  return best.point ?? polygonsOf(geometry)[0][0][0].toReversed();
}

// In the following, `project` takes a latitude and a longitude to a point of the screen or the paper.
function pathOf(geometry, project) {
  const points = ring => ring.map(([lon, lat]) => project(lat, lon)).map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`);
  return polygonsOf(geometry).flat().map(ring => `M${points(ring).join("L")}Z`).join("");
}

// From shares of a picture's width and height, given three of its corners.
function placing(corners, project) {
  const [a, b, c] = corners.map(corner => project(...corner));
  return new DOMMatrix([b.x - a.x, b.y - a.y, c.x - a.x, c.y - a.y, a.x, a.y]);
}

const NAME_FONT = "600 12px system-ui, sans-serif", NAME_HEIGHT = 16, LONGEST_NAME = 24;
const OVERHANG = 1.2;  // how much wider than its field a name may be, and still lie on it
const MOST_NAMED = 400;  // fields in view; of more, none is large enough to need a name
const ruler = Object.assign(element("canvas").getContext("2d"), { font: NAME_FONT });

// The names that have room within the `view`, on their fields or else beside them, where they
// hide no other. The largest fields come first, and zooming in brings more.
function namesThatFit(fields, project, view, onlyOn) {
  const boxOf = own => L.bounds(project(own.getNorth(), own.getWest()), project(own.getSouth(), own.getEast()));
  const seen = fields.map(field => [field, boxOf(outlines.get(field).getBounds())]).filter(([, box]) => view.intersects(box));
  const placed = [];
  for (const [field, own] of seen.length > MOST_NAMED ? [] : seen.toSorted(([a], [b]) => b.area - a.area)) {
    const text = field.label.length > LONGEST_NAME ? `${field.label.slice(0, LONGEST_NAME - 1)}…` : field.label;
    const half = L.point(ruler.measureText(text).width / 2 + 2, NAME_HEIGHT / 2), size = own.getSize(), reach = size.divideBy(2).add(half).add([1, 1]);
    const around = point => L.bounds(point.subtract(half), point.add(half));
    const on = 2 * half.x < OVERHANG * size.x && NAME_HEIGHT < size.y ? [project(...field.middle ??= pointInside(field.outline))] : [];
    const beside = [[0, reach.y], [0, -reach.y], [reach.x, 0], [-reach.x, 0]].map(step => own.getCenter().add(step))
      .filter(point => !seen.some(([, box]) => box.intersects(around(point))));
    const point = [...on, ...onlyOn ? [] : beside].find(one => view.contains(around(one)) && !placed.some(other => other.box.intersects(around(one))));
    if (point) placed.push({ text, point, box: around(point) });
  }
  return placed;
}
