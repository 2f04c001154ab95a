// Colour scales and their legends. Stops are [value, colour] pairs.
const NO_VALUE = "#b9c1c5";

const channels = colour => [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16));

// Red, green and blue.
function shade(stops, value) {
  const next = stops.findIndex(([level]) => level > value), last = stops.length - 1;
  const [[low, from], [high, to]] = stops.slice(next < 0 ? last - 1 : Math.max(0, next - 1));
  const share = Math.min(1, Math.max(0, (value - low) / (high - low))), end = channels(to);
  return channels(from).map((own, n) => Math.round(own + share * (end[n] - own)));
}

const colourScale = stops => value => value == null ? NO_VALUE : `rgb(${shade(stops, value)})`;

const swatch = colour => element("i", { style: `background: ${colour}` });

function rampLegend(title, stops) {
  const [low, high] = [stops[0][0], stops.at(-1)[0]];
  const places = stops.map(([value, colour]) => `${colour} ${100 * (value - low) / (high - low)}%`);
  const ticks = [low, (low + high) / 2, high].map(value => element("span", {}, `${+value.toPrecision(3)}`));
  return element("div", {}, title,
    element("div", { className: "ramp", style: `background: linear-gradient(90deg, ${places})` }),
    element("div", { className: "ends" }, ...ticks));
}

const zoneColour = (zone, count) => STYLES.zones[count > 1 ? zone : 0];

function zoneLegend(zones) {
  const dates = zones[0].properties.dates?.split(" ") ?? [], index = zoneIndex(zones[0]);
  const source = dates.length > 1 ? `, from ${dates.length} dates, ${dates[0]} to ${dates.at(-1)}` : dates.length ? `, from ${dates[0]}` : "";
  return element("div", {}, `Zones${source}`, ...zones.map(({ properties: { zone, area_ha, ndvi, value = ndvi } }) =>
    element("div", {}, swatch(zoneColour(zone, zones.length)), `${zone}: ${fixed(area_ha, 1)} ha, ${index} ${fixed(value)}`)));
}

// A layer is named by an index, by "index:change", or by one of the pictures of trust.
function layerStyle(layer) {
  const [name, change] = layer.split(":"), index = STYLES.indices[name];
  if (index && change) return { name, change, title: `Change in ${index.title}`, stops: STYLES.change };
  if (index) return { name, ...index };
  if (name === "uncertainty") return { name, title: "Uncertainty of red", stops: STYLES.uncertainty };
  if (name === "dates") return { name, title: "Clear dates", stops: STYLES.dates };
  return { name: "image", title: name === "zones" ? "Zones" : "Picture" };
}
