// The map, and the outlines on it.
const map = L.map("map", { attributionControl: false, zoomAnimation: false, fadeAnimation: false, zoomSnap: 0.25, maxZoom: 21 });
const onScreen = (lat, lon) => map.project(place(lat, lon)).subtract(map.getPixelBounds().min);
const fit = bounds => map.fitBounds(bounds, { padding: [16, 16], animate: false });
const outlines = new Map(FIELDS.map(field => [field, shapesOf(field.outline).on("click", () => openField(field))]));
const boundsOf = fields => L.featureGroup(fields.map(field => outlines.get(field))).getBounds();
fit(boundsOf(FIELDS));
L.control.scale({ imperial: false }).addTo(map);
for (const outline of outlines.values()) outline.addTo(map);
const surroundings = new SurroundingsLayer().addTo(map), picture = new PictureLayer().addTo(map);
const overlays = L.layerGroup().addTo(map), names = L.layerGroup().addTo(map);

const UNLISTED = { color: "#fff", weight: 1, fillOpacity: 0, dashArray: null };

// An older value is pale, so that it does not pass for one of the date.
function styleOfRow(row, colour) {
  const edge = row.weak ? { color: STYLES.weak, weight: 3 } : { color: "#37424a", weight: 1.5 };
  return { ...edge, fillColor: colour, fillOpacity: row.old ? 0.45 : 1, dashArray: row.old ? "5 4" : null };
}

function colourFields(rows, colourOf) {
  for (const outline of outlines.values()) outline.setStyle(UNLISTED);
  for (const row of rows) outlines.get(row.field).setStyle(styleOfRow(row, colourOf(row)));
  overlays.clearLayers();
}

function outlineField(field, details, state) {
  for (const outline of outlines.values()) outline.setStyle(UNLISTED);
  outlines.get(field).bringToFront();  // or a click on it could open a field that overlaps it
  overlays.clearLayers();
  const add = (features, style) => overlays.addLayer(shapesOf(features, { interactive: false, ...style }));
  if (state.filled) add(details.filled, { color: STYLES.filled, weight: 2, dashArray: "6 4", fillOpacity: 0.12 });
  if (!state.patches) return;
  add(details.patches, { color: STYLES.weak, weight: 2.5, fill: false });
  details.patches.forEach((patch, position) => {
    const icon = L.divIcon({ className: "number", html: element("span", {}, `${position + 1}`), iconSize: [20, 20] });
    overlays.addLayer(L.marker(place(...patchPlace(patch).map(Number)), { icon, interactive: false, keyboard: false }));
  });
}

// Beside an open field, its neighbours' names stay on their own ground, or one would pass for its.
function nameFields(fields, open) {
  names.clearLayers();
  for (const { text, point } of namesThatFit(fields.filter(field => field !== open), onScreen, L.bounds([0, 0], map.getSize()), open)) {
    const name = L.tooltip({ permanent: true, direction: "center", className: "name" });
    names.addLayer(name.setLatLng(map.containerPointToLatLng(point)).setContent(element("span", {}, text)));
  }
}
