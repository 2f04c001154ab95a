// The panel beside one field.
const FILES = {
  aoi: "The outline", filled: "Filled parts", zones: "Zones", patches: "Weak patches",
  "weak-spots": "Faint and plain weak spots", "lasting-water": "Lakes", "fit-loss": "The fit's loss",
};
const FORMATS = { tif: "GeoTIFF", vrt: "mosaic of GeoTIFFs", geojson: "GeoJSON", json: "JSON", csv: "CSV" };

// From a plain folder a browser may show a file instead, which must not take the report's place.
function fileLink(title, path) {
  const text = `${FILES[title] ?? title} (${FORMATS[path.split(".").at(-1)]})`;
  return element("a", { href: address(path), download: "", target: "_blank" }, text);
}

function patchItem(patch, field) {
  const [lat, lon] = patchPlace(patch), coordinates = element("code", {}, `${lat}, ${lon}`);
  const show = () => { map.fitBounds(shapesOf(patch).getBounds(), { maxZoom: 18 }); byId("stage").scrollIntoView({ block: "nearest" }); };
  const copy = ({ target }) => {
    getSelection().selectAllChildren(coordinates);
    // The clipboard's own interface is missing on a plain HTTP host.
    if (document.execCommand("copy")) target.textContent = "Copied";
  };
  const href = `https://www.google.com/maps/search/?api=1&query=${lat},${lon}`;
  return element("li", {},
    element("button", { className: "link", onclick: show }, patchText(patch, field)),
    element("div", {}, coordinates,
      element("button", { className: "link copy", onclick: copy }, "Copy"),
      element("a", { href, target: "_blank", rel: "noreferrer" }, "Open in a map")));
}

function timelineOf(field, result, { dates, timeline }) {
  return dates.map(([date, used, shown, reason], position) => {
    const picture = element("div"), own = field.results.find(one => one.date === date);
    picture.style.background = `url("${address(timeline)}") ${100 * position / (dates.length - 1 || 1)}% 0 / ${100 * dates.length}% 100%`;
    const className = shown ? "shown" : !used ? "dropped" : own ? "" : "helping";
    const words = !used || isSpan(result.date) ? reason : own ? `${percent(own.own)} clear` : `${reason}; for detail only`;
    return element("li", { className }, element("button", { onclick: () => go({ date }) }, picture, element("b", {}, date), words));
  });
}

function changeItem({ first, last, index, file }) {
  const onclick = () => go({ date: last, against: first, layer: `${index}:change`, cut: "" });
  return element("li", {}, element("button", { className: "link", onclick }, `${index.toUpperCase()}, ${first} to ${last}`), " ", fileLink("File", file));
}

function drawField({ field, result, details, why }, index) {
  byId("why").textContent = why;
  byId("attributes").textContent = attributesText(field);
  byId("summary").textContent = summaryOf(field, result, details);
  for (const name of ["patches", "filled"]) byId(name).parentElement.hidden = !details[name].length;
  byId("spots").replaceChildren(...details.patches.map(patch => patchItem(patch, field)));
  byId("season-title").textContent = `${STYLES.indices[index].title} through the season`;
  byId("season-title").hidden = byId("season").hidden = field.results.length < 2;
  if (field.results.length > 1) showSeasons(byId("season"), [field], index, { shown: result, choose: date => go({ date }) });
  byId("changes-title").hidden = !field.changes.length;
  byId("changes").replaceChildren(...field.changes.map(changeItem));
  byId("trust").replaceChildren(...trustOf(result, details));
  for (const part of document.querySelectorAll(".evaluation")) part.hidden = part.dataset.field !== field.name;
  byId("dates-title").textContent = `Dates: ${details.dates.filter(date => date[1]).length} of ${details.dates.length} saw the ground`;
  byId("timeline").replaceChildren(...timelineOf(field, result, details));
  byId("files").replaceChildren(...Object.entries(details.files).map(([title, path]) => fileLink(title, path)));
  byId("settings").replaceChildren(...Object.entries(details.settings).map(([key, value]) =>
    element("tr", {}, element("th", {}, key.replaceAll("_", " ")), element("td", {}, [value].flat().join(", ")))));
}
