// The printed pages. Their maps are drawn anew, since the screen's has another size and shape.
const PAPER_WIDTH = 680;  // CSS pixels, within A4's and Letter's margins
const PAPER_MARGIN = 14;  // around what a map shows
const PATCHES_BESIDE = 4;  // the zones' map; a longer list goes below it
const LONGEST_ATTRIBUTES = 300;  // characters
let clips = 0;

// `content` takes the map's `project` and its bounds, and gives what lies over the surroundings.
function paperMap(fields, width, tallest, content) {
  const mercator = (lat, lon) => L.Projection.SphericalMercator.project(place(lat, lon));
  const bounds = boundsOf(fields), corner = mercator(bounds.getNorth(), bounds.getWest());
  const size = mercator(bounds.getSouth(), bounds.getEast()).subtract(corner).scaleBy(L.point(1, -1));
  const zoom = Math.min((width - 2 * PAPER_MARGIN) / size.x, (tallest - 2 * PAPER_MARGIN) / size.y), height = size.y * zoom + 2 * PAPER_MARGIN;
  const project = (lat, lon) => mercator(lat, lon).subtract(corner).scaleBy(L.point(zoom, -zoom)).add([(width - size.x * zoom) / 2, PAPER_MARGIN]);
  const arounds = fields.length > MOST_SURROUNDINGS ? [] : fields.map(field => field.around).filter(Boolean);
  const across = width / zoom * Math.cos(bounds.getCenter().lat * Math.PI / 180);
  return element("figure", {},
    drawing("svg", { width, height },
      drawing("g", { opacity: 0.6 }, ...arounds.map(({ file, corners }) => paperImage(file, corners, project))),
      ...content(project, L.bounds([0, 0], [width, height]))),
    note(`North is up. The map is ${(+across.toPrecision(2)).toLocaleString("en")} m wide.`));
}

const paperImage = (file, corners, project) =>
  drawing("image", { href: address(file), width: 1, height: 1, preserveAspectRatio: "none", transform: placing(corners, project) });

function paperShape(geometry, project, { color = "#37424a", weight = 1, fillColor = "none", fillOpacity = 1, dashArray } = {}) {
  const look = { stroke: color, "stroke-width": weight, "stroke-dasharray": dashArray ?? "none", fill: fillColor, "fill-opacity": fillOpacity };
  return drawing("path", { d: pathOf(geometry, project), "fill-rule": "evenodd", ...look });
}

const paperText = (text, { x, y }) => drawing("text", { x, y }, text);

// A table, since only a table's head is repeated on every page.
function paperTable(title, heads, rows) {
  const heading = element("tr", {}, element("th", { colSpan: heads.length || 1 }, element("h2", {}, title)));
  return element("table", {}, element("thead", {}, heading, heads.length && element("tr", {}, ...heads)), element("tbody", {}, ...rows));
}

const creditNote = () => element("p", { className: "note" }, CREDIT);

function farmPages({ rows, date, style, colourOf }) {
  const chosen = [state.filter, ...new URLSearchParams(state.only).values()].filter(Boolean).join(", ");
  const title = `${TITLE}, ${dateText(date)}${chosen && `, only ${chosen}`}`, fields = rows.map(row => row.field), falls = fallsOf(rows, style.name);
  const whole = fields.length && paperMap(fields, PAPER_WIDTH, 560, (project, view) => [
    ...rows.map(row => paperShape(row.field.outline, project, styleOfRow(row, colourOf(row)))),
    ...namesThatFit(fields, project, view).map(({ text, point }) => paperText(text, point)),
  ]);
  const heads = Object.entries(columnTitles(style.name)).map(([className, text]) => element("th", { className }, text));
  const lines = rows.map(row => element("tr", { className: row.old ? "old" : "" }, ...cellsOf(row, date, style.name, colourOf(row))));
  return [
    element("article", {}, element("h2", {}, title), ...paragraphs([leadOf(rows, date, style.name)]), whole, rampLegend(style.title, style.stops),
      falls.length && element("h3", {}, "The season's largest falls"), element("ol", {}, ...falls), creditNote()),
    element("article", { className: "listing" }, paperTable(title, heads, lines), element("div", { className: "note" }, ...tableNotes(rows)), creditNote()),
  ];
}

function previewsOf(result, details) {
  const names = !details.sheets.length ? [] : result.details ? ["after"] : ["after", "ndvi"];
  return names.map(name => `${result.id}/preview-${name}.jpg`);
}

function fieldMaps({ field, result, details }) {
  const marks = project => [
    ...details.filled.map(({ geometry }) => paperShape(geometry, project, { color: STYLES.filled, weight: 1.5, dashArray: "5 3" })),
    ...details.patches.map(({ geometry }) => paperShape(geometry, project, { color: STYLES.weak, weight: 2 })),
    ...details.patches.map((patch, n) => paperText(`${n + 1}`, project(...patchPlace(patch).map(Number)))),
  ];
  const preview = file => project => {
    const id = `clip-${++clips}`, image = paperImage(file, field.frames[result.frame], project);
    return [drawing("clipPath", { id }, paperShape(field.outline, project)), drawing("g", { "clip-path": `url(#${id})` }, image)];
  };
  const zones = project => details.zones.map(({ geometry, properties }) =>
    paperShape(geometry, project, { color: "#fff", fillColor: zoneColour(properties.zone, details.zones.length) }));
  const width = PAPER_WIDTH / 2 - 8, panel = (...content) => element("div", { style: `width: ${width}px` }, ...content);
  const mapOf = base => paperMap([field], width, 240, project => [...base(project), paperShape(field.outline, project), ...marks(project)]);
  const legends = ["True colour", rampLegend("NDVI", STYLES.indices.ndvi.stops)];
  const patches = details.patches.map(patch => element("li", {}, `${patchText(patch, field)} `, element("code", {}, patchPlace(patch).join(", "))));
  const [hasZones, few] = [details.zones.length > 0, patches.length <= PATCHES_BESIDE], list = element("ol", {}, ...patches);
  return element("div", {},
    element("div", { className: "panels" },
      ...previewsOf(result, details).map((file, n) => panel(mapOf(preview(file)), legends[n])),
      hasZones && panel(mapOf(zones)),
      panel(hasZones && zoneLegend(details.zones), few && list)),
    !few && list);
}

// Its chart can be drawn only once it is in the document.
function addFieldPage(view) {
  const { field, result, details, why } = view, chart = element("div");
  const parts = [
    element("div", {}, ...paragraphs([why, attributesText(field).slice(0, LONGEST_ATTRIBUTES), summaryOf(field, result, details)])),
    fieldMaps(view),
    chart,
    element("div", {}, ...trustOf(result, details), ...paragraphs([field.evaluation?.verdict]), creditNote()),
  ];
  const rows = parts.map(part => element("tr", {}, element("td", {}, part)));
  byId("pages").append(element("article", {}, paperTable(`${field.label}, ${dateText(result.date)}`, [], rows)));
  if (field.results.length > 1) drawSeasons(chart, [field], "ndvi", { shown: result, width: PAPER_WIDTH });
}

// What is on the screen, from what it has loaded. The browser's own Print waits for nothing.
function preparePaper() {
  if (byId("pages").children.length) return;
  if (!chosenField()) byId("pages").append(...farmPages(farmView()));
  else if (shownView) addFieldPage(shownView);
}

async function printPaper(everyField) {
  byId("pages").replaceChildren();
  preparePaper();
  const { rows, date } = farmView(), listed = everyField ? rows : [];
  if (listed.some(row => row.field.results.length > 1)) await chartsReady();
  for (const { field } of listed) {
    const view = await fieldView(field, date);
    if (view.details) addFieldPage(view);
  }
  const sources = new Set([...byId("pages").querySelectorAll("image")].map(image => image.getAttribute("href")));
  await Promise.allSettled([...sources].map(src => element("img", { src }).decode()));
  print();
}
