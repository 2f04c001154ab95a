// Colour scales and their legends. Stops are [value, colour] pairs.
const NO_VALUE = "#b9c1c5";

function colourScale(stops) {
  const scale = d3.scale.linear().domain(stops.map(stop => stop[0])).range(stops.map(stop => stop[1])).clamp(true);
  return value => value == null ? NO_VALUE : scale(value);
}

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
  return element("div", {}, "Zones", ...zones.map(({ properties: { zone, area_ha, ndvi } }) =>
    element("div", {}, swatch(zoneColour(zone, zones.length)), `${zone}: ${fixed(area_ha, 1)} ha, NDVI ${fixed(ndvi)}`)));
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
