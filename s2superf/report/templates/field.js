// The panel beside one field.
const MOST_SPOTS = 5;

function summaryOf(field, result, details) {
  const mean = result.values.ndvi, change = result.changes.ndvi;
  return [
    `${fixed(field.area, field.area < 100 ? 2 : 0)} ha, seen on ${details.time}.`,
    mean != null && `Mean NDVI ${fixed(mean)}${change == null ? "" : `, ${Math.abs(change) < 0.005 ? "unchanged" : signed(change)} since the date before`}.`,
    result.weak === 0 && "No weak patches.",
    result.weak > 0 && `${plural(details.patches.length, "weak patch", "weak patches")}, ${fixed(result.weak)} ha in all.`,
  ].filter(Boolean).join(" ");
}

function trustOf(result, details) {
  const deblurred = { few: "One or two clear dates", resampled: "Resampled scenes" }[details.deblurred];
  return [
    `This date itself shows ${percent(result.own)} of the field.`,
    details.filling && `Filled in: ${details.filling}.`,
    details.empty >= 0.005 && `${percent(details.empty)} is empty, for want of a clear view.`,
    result.flags.includes("haze") && "A light haze has lowered its NDVI.",
    result.flags.includes("outline") && "The outline was redrawn, so this date is not compared with earlier ones.",
    deblurred && `Deblurred only. ${deblurred} hold no detail finer than 10 m.`,
    !deblurred && !details.lattice && "The detector lattice was mostly not found, so there is little detail finer than 10 m.",
    details.error != null && `Taken back to 10 m, the result differs from that date's image by ${fixed(details.error, 4)} in reflectance.`,
    !details.sheets.length && "An earlier release made this result, and left no map of it. Open it in QGIS.",
  ].filter(Boolean).map(text => element("p", {}, text));
}

function spot(patch) {
  const { area_ha, below } = patch.properties, bounds = shapesOf(patch).getBounds(), { lat, lng } = bounds.getCenter().wrap();
  const onclick = () => { map.fitBounds(bounds, { maxZoom: 18 }); byId("stage").scrollIntoView({ block: "nearest" }); };
  const words = `${fixed(area_ha)} ha, ${fixed(below)} below the field's NDVI`;
  return element("li", {}, element("button", { onclick }, words), element("div", { className: "note" }, `at ${lat.toFixed(5)}, ${lng.toFixed(5)}`));
}

function timelineOf({ dates, timeline }) {
  return dates.map(([date, used, shown, reason], position) => {
    const picture = element("div");
    picture.style.background = `url("${address(timeline)}") ${100 * position / (dates.length - 1 || 1)}% 0 / ${100 * dates.length}% 100%`;
    const className = shown ? "shown" : used ? "" : "dropped";
    return element("li", { className }, picture, element("b", {}, date), shown && "shown, ", reason);
  });
}

function drawField(field, result, details, index) {
  byId("summary").textContent = summaryOf(field, result, details);
  for (const name of ["patches", "filled"]) byId(name).parentElement.hidden = !details[name].length;
  byId("spots").replaceChildren(...details.patches.slice(0, MOST_SPOTS).map(spot));
  byId("season-title").textContent = `${STYLES.indices[index].title} through the season`;
  byId("season-title").hidden = byId("season").hidden = field.results.length < 2;
  drawSeason(byId("season"), field, index, result, ({ date }) => go({ date }));
  byId("trust").replaceChildren(...trustOf(result, details));
  for (const part of document.querySelectorAll(".evaluation")) part.hidden = part.dataset.field !== field.name;
  byId("dates-title").textContent = `Dates: ${details.dates.filter(date => date[1]).length} used of ${details.dates.length}`;
  byId("timeline").replaceChildren(...timelineOf(details));
  byId("files").replaceChildren(...Object.entries(details.files).map(([title, path]) => element("a", { href: address(path) }, title)));
  byId("settings").replaceChildren(...Object.entries(details.settings).map(([key, value]) =>
    element("tr", {}, element("th", {}, key.replaceAll("_", " ")), element("td", {}, [value].flat().join(", ")))));
}
