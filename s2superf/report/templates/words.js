// What the panel and the printed page say about a result.
const FLAGS = {
  haze: { word: "hazy", meaning: "Hazy: a thin haze lay over the field, which lowers NDVI. Later dates are not compared with this one." },
  spike: { word: "spike", meaning: "Spike: NDVI lies well above, or well below, both the date before and the date after. That may be mowing or the weather." },
  outline: { word: "redrawn", meaning: "Redrawn: the outline has changed, so this date is not compared with earlier ones." },
};
const NINE_IN_TEN = 1.645;  // standard deviations
const ENOUGH_DATES = 6;
const CLEAR_ENOUGH = 90;  // per cent, for a result with --date all

const zoneIndex = ({ properties }) => (properties.index ?? "ndvi").toUpperCase();
const attributesText = field => Object.entries(field.attributes).filter(([, value]) => value !== field.label).map(pair => pair.join(": ")).join(" · ");

function summaryOf(field, result, details) {
  const mean = result.values.ndvi, change = result.changes.ndvi, fall = largestFall(field, "ndvi", result.date);
  const moved = change == null ? "" : `, ${Math.abs(change) < 0.005 ? "unchanged" : signed(change)} since ${result.since}`;
  const apart = result.overCrop != null && (Math.abs(result.overCrop) < 0.005 ? "level with" : `${fixed(Math.abs(result.overCrop))} ${result.overCrop > 0 ? "above" : "below"}`);
  return [
    `${fixed(field.area, field.area < 100 ? 2 : 0)} ha, ${isSpan(result.date) ? `at its typical state from ${result.date.replace("..", " to ")}` : `seen on ${details.time}`}.`,
    mean != null && `Mean NDVI ${fixed(mean)}${moved}.`,
    apart && `That is ${apart} the other ${field.crop} fields of that day.`,
    fall?.depth >= NOTABLE_FALL && `Its largest fall was ${fallText(fall, "ndvi")}.`,
    result.weak === 0 && "No weak patches.",
    result.weak > 0 && `${plural(details.patches.length, "weak patch", "weak patches")}, ${fixed(result.weak)} ha in all.`,
  ].filter(Boolean).join(" ");
}

// Empty if the result is of the date that was asked for. `overpasses` are all that are known.
function whyAnother(result, date, overpasses) {
  if (result.date === date) return "";
  const [, used, , reason] = overpasses.findLast(([day]) => day === date) ?? [];
  const why = !reason ? "none was made"
    : !used ? `the ground was hidden (${reason})`
    : parseInt(reason) < CLEAR_ENOUGH ? `it was only ${reason}, which adds detail to other dates but is too little to show`
    : `none was asked for, though it was ${reason}`;
  return `This field has no result for ${dateText(date)}: ${why}. Shown instead: ${dateText(result.date)}.`;
}

function ndviVerdict({ error, flags, values }) {
  if (values.ndvi == null) return "There is no NDVI here, since the ground is too dark or hidden.";
  if (!error) return "An earlier release made this result, and did not work out how far its NDVI may be off.";
  const [mean, spot] = [error.air, Math.hypot(error.air, error.pixel)].map(deviation => fixed(Math.max(0.01, NINE_IN_TEN * deviation)));
  const doubt = `The mean NDVI may be off by about ${mean}${error.pixel == null ? "" : `, and a single spot by about ${spot}`}.`;
  return flags.includes("haze") ? `Take care: haze has lowered NDVI by about ${fixed(error.haze)}. ${doubt}` : doubt;
}

function detailVerdict({ clearDates }, { deblurred, lattice }) {
  const dates = plural(Math.max(1, clearDates), "clear date");
  if (deblurred === "resampled") return "The scenes were resampled, so the picture is only deblurred and has no detail finer than 10 m.";
  if (deblurred) return `With only ${dates}, the picture is only deblurred and has no detail finer than 10 m.`;
  if (!lattice) return `There were ${dates}, but this ground has too little texture to draw much detail finer than 10 m from them.`;
  if (clearDates < ENOUGH_DATES) return `With only ${dates}, the picture is mostly deblurred. A longer period would add detail finer than 10 m.`;
  return `There were ${dates}, which is enough for detail finer than 10 m.`;
}

function trustOf(result, details) {
  const filled = details.filling && Math.max(0.001, 1 - result.own - details.empty);
  const sources = details.filling?.replace(/(under )?[\d.]+% from /g, "");
  return [
    element("p", {}, element("b", {}, `${ndviVerdict(result)} ${detailVerdict(result, details)}`)),
    ...paragraphs([
      filled && `${percent(filled)} of the field was hidden, and is filled in from ${sources}.`,
      details.empty >= 0.005 && `${percent(details.empty)} is empty, for want of a clear view.`,
      ...result.flags.map(flag => FLAGS[flag].meaning),
      !details.sheets.length && "An earlier release made this result, and left no map of it. Open it in QGIS.",
    ]),
  ];
}

function patchText({ properties: { area_ha, below, water, since, dates_seen } }, field) {
  const what = water ? "standing water" : `${fixed(below)} below the field's NDVI`;
  const history = !since ? ""
    : dates_seen > 1 ? ` There since ${since}, on ${dates_seen} dates.`
    : field.results.length > 1 ? " Seen once so far." : " Seen once; no other date has a result.";
  return `${fixed(area_ha)} ha, ${what}.${history}`;
}

function patchPlace({ properties: { lat, lon }, geometry }) {
  return (lat == null ? pointInside(geometry) : [lat, lon]).map(degrees => degrees.toFixed(5));
}
