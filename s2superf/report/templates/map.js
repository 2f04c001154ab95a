// The map, and the outlines on it.
const MOST_NAMES = 40;  // in view; more would hide the fields
const longitudes = d3.extent(FIELDS.flatMap(field => field.outline.coordinates.flat(3).filter((_, n) => n % 2 === 0)));
const acrossTheDateLine = longitudes[0] < -170 && longitudes[1] > 170;
const place = (lat, lon) => L.latLng(lat, acrossTheDateLine && lon < 0 ? lon + 360 : lon);
const shapesOf = (features, style) => L.geoJSON(features, { style, coordsToLatLng: ([lon, lat]) => place(lat, lon) });

const map = L.map("map", { attributionControl: false, zoomAnimation: false, zoomSnap: 0.25, maxZoom: 21 });
const fit = bounds => map.fitBounds(bounds, { padding: [16, 16], animate: false });
const outlines = new Map(FIELDS.map(field => [field, shapesOf(field.outline).on("click", () => openField(field))]));
const everything = () => L.featureGroup([...outlines.values()]).getBounds();
fit(everything());
L.control.scale({ imperial: false }).addTo(map);
for (const outline of outlines.values()) outline.addTo(map);
const picture = new PictureLayer().addTo(map), overlays = L.layerGroup().addTo(map), names = L.layerGroup().addTo(map);

function colourFields(rows, colourOf) {
  for (const outline of outlines.values()) outline.setStyle({ color: "#9aa5ab", weight: 1, fillOpacity: 0 });
  for (const row of rows) {
    const edge = row.weak ? { color: STYLES.weak, weight: 3 } : { color: "#37424a", weight: 1 };
    outlines.get(row.field).setStyle({ ...edge, fillColor: colourOf(row), fillOpacity: 1 });
  }
  overlays.clearLayers();
}

function outlineField(field, details, state) {
  for (const outline of outlines.values()) outline.setStyle({ color: "#7d888e", weight: 1, fillOpacity: 0 });
  outlines.get(field).bringToFront();  // or a click on it could open a field that overlaps it
  overlays.clearLayers();
  const add = (features, style) => overlays.addLayer(shapesOf(features, feature => ({ interactive: false, ...style(feature.properties) })));
  if (state.layer === "zones") {
    add(details.zones, ({ zone }) => ({ color: "#fff", weight: 1, fillColor: zoneColour(zone, details.zones.length), fillOpacity: 0.85 }));
  }
  if (state.filled) add(details.filled, () => ({ color: STYLES.filled, weight: 2, dashArray: "6 4", fillOpacity: 0.12 }));
  if (state.patches) add(details.patches, () => ({ color: STYLES.weak, weight: 2.5, fill: false }));
}

function nameFields(except) {
  const seen = FIELDS.filter(field => field !== except && map.getBounds().contains(outlines.get(field).getBounds().getCenter()));
  names.clearLayers();
  for (const field of seen.length > MOST_NAMES ? [] : seen) {
    const text = element("span", {}, field.label.length > 24 ? `${field.label.slice(0, 23)}…` : field.label);
    const name = L.tooltip({ permanent: true, direction: "center", className: "name" });
    names.addLayer(name.setLatLng(outlines.get(field).getBounds().getCenter()).setContent(text));
  }
}
