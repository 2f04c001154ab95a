// What is shown. It is all in the page's address, so that a view can be passed on.
const DATES = [...new Set(FIELDS.flatMap(field => field.results.map(result => result.date)))].sort();
const START = {
  field: FIELDS.length === 1 ? FIELDS[0].name : "",
  date: DATES.at(-1), colour: "ndvi", layer: "image", cut: "", patches: "on", filled: "on", filter: "", sort: "-weak", at: "",
};
let state, drawing = 0;

const chosenField = () => FIELDS.find(field => field.name === state.field);
const indexLayers = (names, changing) => names.flatMap(name => changing(name) ? [name, `${name}:change`] : [name]);
const titled = layers => layers.map(layer => [layer, layerStyle(layer).title]);

function remember(asNewPage) {
  const hash = `#${new URLSearchParams(Object.entries(state).filter(([key, value]) => value !== START[key]))}`;
  history[asNewPage ? "pushState" : "replaceState"](null, "", hash);
}

function go(changes, asNewPage) {
  Object.assign(state, changes);
  remember(asNewPage);
  draw();
}

// Without a field, all of them.
function openField(field) {
  if (field === chosenField()) return;
  go({ field: field?.name ?? "" }, true);
  fit(field ? outlines.get(field).getBounds() : everything());
  byId("panel").scrollTop = 0;
  scrollTo(0, 0);
}

function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.entries(START).map(([key, value]) => [key, given.get(key) ?? value]));
  const at = state.at.split(",").map(Number), field = chosenField();
  draw();
  if (at.length === 3 && at.every(isFinite)) map.setView(at.slice(0, 2), at[2], { animate: false });
  else fit(field ? outlines.get(field).getBounds() : everything());
}

function offerDates(dates, date) {
  offer(byId("date"), dates.map(one => [one, one]), date);
  for (const [id, step] of [["earlier", -1], ["later", 1]]) {
    const next = dates[dates.indexOf(date) + step];
    Object.assign(byId(id), { disabled: !next, onclick: () => go({ date: next }) });
  }
}

async function draw() {
  const field = chosenField(), turn = ++drawing;
  byId("back").hidden = !field || FIELDS.length === 1;
  byId("overview").hidden = Boolean(field);
  byId("field").hidden = byId("swipe").parentElement.hidden = !field;
  byId("divider").hidden = byId("cut").hidden = !field || !state.cut;
  byId("values").hidden = true;
  document.title = byId("title").textContent = field?.label ?? "Sharpened Sentinel-2 images";
  drawOverview(!field);
  if (!field) return;

  const result = resultOn(field, state.date) ?? field.results[0], before = field.results[field.results.indexOf(result) - 1];
  offerDates(field.results.map(one => one.date), result.date);
  byId("stage").ariaBusy = true;
  const [own, earlier] = await Promise.all([detailsOf(result), before && detailsOf(before)]);
  if (turn !== drawing) return;
  byId("field").classList.toggle("lost", !own);
  if (own) return drawResult(field, result, own, earlier && { result: before, details: earlier });
  byId("summary").textContent = `The folder ${result.id} is not beside this page. Unpack or copy the whole output.`;
  picture.show(null);
}

function drawOverview(onMap) {
  const layers = indexLayers(Object.keys(STYLES.indices), () => DATES.length > 1);
  const layer = layers.includes(state.colour) ? state.colour : "ndvi", style = layerStyle(layer);
  const date = DATES.findLast(one => one <= state.date) ?? DATES[0], scale = colourScale(style.stops);
  const rows = tableRows({ ...state, date }, style.name), colourOf = row => scale(style.change ? row.change : row.value);
  byId("filter").value = state.filter;
  drawTable(rows, { ...state, date }, style, colourOf);
  const listed = new Set(rows.map(row => row.field.name));
  for (const page of byId("pages").children) page.hidden = !listed.has(page.dataset.field);
  if (!onMap) return;
  offerDates(DATES, date);
  offer(byId("layer"), titled(layers), layer);
  byId("legend").replaceChildren(rampLegend(style.title, style.stops));
  colourFields(rows, colourOf);
  picture.show(null);
}

function drawResult(field, result, details, earlier) {
  const { ranges, zones } = details, same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
  const comparable = name => same(earlier?.details.ranges[name], ranges[name]) && same(earlier.details.sheets[0]?.corners, details.sheets[0]?.corners);
  const layers = [
    "image",
    ...indexLayers(Object.keys(STYLES.indices).filter(name => name in ranges), comparable),
    ...zones.length ? ["zones"] : [],
    ...["uncertainty", "dates"].filter(name => name in ranges),
  ];
  const layer = [state.layer, state.layer.split(":")[0], "image"].find(one => layers.includes(one)), style = layerStyle(layer);
  const title = style.change ? `${style.title} since ${earlier.result.date}` : style.title;
  offer(byId("layer"), titled(layers), layer);
  byId("legend").replaceChildren(...layer === "zones" ? [zoneLegend(zones)] : style.stops ? [rampLegend(title, style.stops)] : []);
  for (const name of ["patches", "filled"]) byId(name).checked = state[name];
  byId("swipe").checked = state.cut;
  drawField(field, result, details, style.name in STYLES.indices ? style.name : "ndvi");
  outlineField(field, details, { ...state, layer });
  picture.show({ result, details, layer, earlier });
  drawCut(state.cut);
}

function drawCut(cut) {
  byId("cut").value = cut;
  byId("divider").style.left = `calc(${+cut}% - 1px)`;
  if (picture.shown) picture.show({ ...picture.shown, cut: +cut });
}

async function showValues({ containerPoint: { x, y } }) {
  const asked = showValues.asked = {}, lines = await picture.valuesAt({ x, y });
  if (asked === showValues.asked) Object.assign(byId("values"), { textContent: lines.join("\n"), hidden: !lines.length });
}

function finishPages() {
  FIELDS.forEach((field, position) => {
    const page = byId("pages").children[position], key = page.querySelector(".key");
    if (field.results.length > 1) drawSeason(page.querySelector(".chart"), field, "ndvi", field.results.at(-1));
    if (field.printed.length > 1 && key.children.length < 2) key.append(rampLegend("NDVI", STYLES.indices.ndvi.stops));
  });
}

byId("back").onclick = () => openField();
byId("date").onchange = ({ target }) => go({ date: target.value });
byId("layer").onchange = ({ target }) => go({ [chosenField() ? "layer" : "colour"]: target.value });
byId("filter").oninput = ({ target }) => go({ filter: target.value });
byId("swipe").onchange = ({ target }) => go({ cut: target.checked ? "50" : "" });
byId("cut").oninput = ({ target }) => drawCut(target.value);
byId("cut").onchange = ({ target }) => go({ cut: target.value });
for (const name of ["patches", "filled"]) byId(name).onchange = ({ target }) => go({ [name]: target.checked ? "on" : "" });
byId("print").onclick = async () => {
  const images = [...document.querySelectorAll("#pages article:not([hidden]) img")];
  await Promise.allSettled(images.map(image => Object.assign(image, { loading: "eager" }).decode()));
  print();
};
map.on("mousemove click", showValues).on("moveend", () => {
  const { lat, lng } = map.getCenter();
  state.at = `${lat.toFixed(6)},${lng.toFixed(6)},${map.getZoom()}`;
  remember();
  nameFields(chosenField());
});
addEventListener("beforeprint", finishPages);
addEventListener("popstate", followAddress);
document.querySelector("main").classList.toggle("single", FIELDS.length === 1);
byId("table").classList.toggle("one-date", DATES.length === 1);
followAddress();
