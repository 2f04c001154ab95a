// What is shown. It is all in the page's address, so that a view can be passed on.
const TITLE = "Sharpened Sentinel-2 images";
const START = {
  field: FIELDS.length === 1 ? FIELDS[0].name : "", date: DATES.at(-1) ?? SPANS.at(-1), at: "",
  colour: "ndvi", filter: "", only: "", sort: "-weak", chart: "",  // of all fields
  layer: "image", cut: "", against: "", patches: "on", filled: "on",  // of one
};
let state, shownView, listedFields = [], turns = 0, listScroll = [0, 0];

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
function openField(field, changes) {
  if (field === chosenField()) return;
  go({ field: field?.name ?? "", against: "", ...changes }, true);
  fit(boundsOf(field ? [field] : FIELDS));
  if (field) scrollAll([0, 0]);
}

function scrollAll([panel, page]) {
  byId("panel").scrollTop = panel;
  scrollTo(0, page);
}

function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.entries(START).map(([key, value]) => [key, given.get(key) ?? value]));
  const at = state.at.split(",").map(Number), field = chosenField();
  draw();
  if (at.length === 3 && at.every(isFinite)) map.setView(at.slice(0, 2), at[2], { animate: false });
  else fit(boundsOf(field ? [field] : FIELDS));
}

function offerDates(dates, date) {
  offer(byId("date"), dates.map(one => [one, dateText(one)]), date);
  for (const [id, step] of [["earlier", -1], ["later", 1]]) {
    const next = dates[dates.indexOf(date) + step];
    Object.assign(byId(id), { disabled: !next, onclick: () => go({ date: next }) });
  }
}

function draw() {
  const field = chosenField(), wasList = !byId("overview").hidden;
  if (field && wasList) listScroll = [byId("panel").scrollTop, scrollY];
  byId("back").hidden = !field || FIELDS.length === 1;
  byId("overview").hidden = byId("print-all").hidden = Boolean(field);
  byId("field").hidden = byId("swipe").parentElement.hidden = !field;
  byId("divider").hidden = byId("cut").hidden = !field || !state.cut;
  byId("values").hidden = byId("against").hidden = true;
  byId("pages").replaceChildren();
  document.title = byId("title").textContent = field?.label ?? TITLE;
  turns++;
  field ? drawOneField(field) : drawFarm();
  if (!field && !wasList) scrollAll(listScroll);
  nameShownFields();
}

function farmView() {
  const date = SPANS.includes(state.date) ? state.date : DATES.findLast(one => one <= state.date) ?? DATES[0] ?? START.date;
  const layers = indexLayers(Object.keys(STYLES.indices), () => DATES.length > 1 && !isSpan(date));
  const layer = layers.includes(state.colour) ? state.colour : "ndvi", style = layerStyle(layer), scale = colourScale(style.stops);
  return { date, layers, layer, style, rows: tableRows({ ...state, date }, style.name), colourOf: row => scale(style.change ? row.change : row.value) };
}

function drawFarm() {
  const { date, layers, layer, style, rows, colourOf } = farmView();
  byId("filter").value = state.filter;
  drawTable(rows, { ...state, date }, style.name, colourOf);
  offerDates([...SPANS, ...DATES], date);
  offer(byId("layer"), titled(layers), layer);
  byId("legend").replaceChildren(rampLegend(style.title, style.stops));
  colourFields(rows, colourOf);
  listedFields = rows.map(row => row.field);
  picture.show(shownView = null);
}

const nameShownFields = () => nameFields(chosenField() ? FIELDS : listedFields, chosenField());

// `details` is null if the result's folder is missing.
async function fieldView(field, date) {
  const result = nearestResult(field, date), newest = result.date === date ? result : resultsOf(field).at(-1);
  const [details, latest] = await Promise.all([result, newest].map(detailsOf));
  return { field, result, details, why: whyAnother(result, date, [details, latest].flatMap(one => one?.dates ?? [])) };
}

async function drawOneField(field) {
  const turn = turns, result = nearestResult(field, state.date), others = resultsOf(field).filter(one => one !== result);
  const against = others.find(one => one.date === state.against), earlier = against ?? others.find(one => one.date === result.since);
  offerDates(resultsOf(field).map(one => one.date), result.date);
  byId("stage").ariaBusy = true;
  const [view, details] = await Promise.all([fieldView(field, state.date), earlier && detailsOf(earlier)]);
  if (turn !== turns) return;
  byId("field").classList.toggle("lost", !view.details);
  if (view.details) return drawResult(shownView = view, details && { result: earlier, details }, Boolean(against && details));
  byId("summary").textContent = `The folder ${result.id} is not beside this page. Unpack or copy the whole output.`;
  picture.show(shownView = null);
}

// `other` is what a change is measured from. If it was `chosen`, the swipe shows it too.
function drawResult(view, other, chosen) {
  const { field, result, details } = view, { ranges, zones } = details, same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const comparable = name => same(other?.details.ranges[name], ranges[name]) && same(other.details.sheets[0]?.corners, details.sheets[0]?.corners);
  const layers = [
    "image",
    ...indexLayers(Object.keys(STYLES.indices).filter(name => name in ranges), comparable),
    ...zones.length ? ["zones"] : [],
    ...["uncertainty", "dates"].filter(name => name in ranges),
  ];
  const layer = [state.layer, state.layer.split(":")[0], "image"].find(one => layers.includes(one)), style = layerStyle(layer);
  const title = style.change ? `${style.title}, ${other.result.date} to ${result.date}` : style.title;
  const left = state.cut && leftSide(view, layer, chosen && other), leftStyle = left && layerStyle(left.layer);
  offer(byId("layer"), titled(layers), layer);
  byId("legend").replaceChildren(
    ...leftStyle?.stops && left.layer !== layer ? [rampLegend(leftStyle.title, leftStyle.stops)] : [],
    ...layer === "zones" ? [zoneLegend(zones)] : style.stops ? [rampLegend(title, style.stops)] : []);
  const dates = resultsOf(field).filter(one => one !== result).map(one => [one.date, dateText(one.date)]);
  offer(byId("against"), [["", state.cut ? "10 m original" : "The date before"], ...dates], chosen ? state.against : "");
  byId("against").hidden = !dates.length || !(state.cut || state.layer.endsWith(":change"));
  byId("divider").firstChild.textContent = chosen ? dateText(other.result.date) : `10 m ${leftStyle?.stops ? leftStyle.title : "picture"}`;
  byId("divider").lastChild.textContent = chosen ? dateText(result.date) : "Sharpened";
  for (const name of ["patches", "filled"]) byId(name).checked = state[name];
  byId("swipe").checked = state.cut;
  drawField(view, style.name in STYLES.indices ? style.name : "ndvi");
  outlineField(field, details, state);
  for (const file of previewsOf(result, details)) element("img", { src: address(file) });  // ready for paper
  picture.shown = { left, right: { result, details, layer, earlier: other } };
  drawCut(state.cut);
}

// Like is set beside like: the same layer of another date, or else the same index at 10 m.
function leftSide({ result, details }, layer, other) {
  const { name, stops } = layerStyle(layer);
  if (other) return { ...other, layer: !stops ? layer : name in other.details.ranges ? name : "image" };
  const index = layer === "zones" ? zoneIndex(details.zones[0]).toLowerCase() : name;
  const shared = [index, layer === "zones" && "ndvi"].find(one => one in STYLES.indices && one in details.ranges);
  return { result, details, original: true, layer: details.indices_at_10m && shared || "image" };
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

byId("back").onclick = () => openField();
for (const name of ["date", "against"]) byId(name).onchange = ({ target }) => go({ [name]: target.value });
byId("layer").onchange = ({ target }) => go({ [chosenField() ? "layer" : "colour"]: target.value });
byId("filter").oninput = ({ target }) => go({ filter: target.value });
byId("swipe").onchange = ({ target }) => go({ cut: target.checked ? "50" : "" });
byId("cut").oninput = ({ target }) => drawCut(target.value);
byId("cut").onchange = ({ target }) => go({ cut: target.value });
for (const name of ["patches", "filled"]) byId(name).onchange = ({ target }) => go({ [name]: target.checked ? "on" : "" });
byId("print").onclick = () => printPaper(false);
byId("print-all").onclick = () => printPaper(true);
map.on("mousemove click", showValues).on("moveend", () => {
  const { lat, lng } = map.getCenter();
  state.at = `${lat.toFixed(6)},${lng.toFixed(6)},${map.getZoom()}`;
  remember();
  nameShownFields();
});
addEventListener("beforeprint", preparePaper);
addEventListener("afterprint", () => byId("pages").replaceChildren());
addEventListener("popstate", followAddress);
history.scrollRestoration = "manual";
document.body.classList.toggle("one-date", DATES.length < 2);
followAddress();
setTimeout(() => surroundings.drawSoon());  // the fields come first
