// Seasons as a chart. Names go into a legend of our own, since Plotly would read them as markup.
const LINE_COLOURS = ["#17603a", "#d55e00", "#0072b2", "#cc79a7", "#b8860b", "#56b4e9", "#6a3d9a", "#1d2428"];
const PEER_COLOUR = "#7d888e", SHOWN_COLOUR = "#e8a800";
const LEAST_SPAN = 0.1;  // of the values' axis, or noise would look like a season
const MOST_PEERS = 200;  // whose median is as good as that of more

let charting;
const chartsReady = () => charting ??= loadScript(CHARTS);

function seasonTraces(field, index, colour, shown) {
  const results = field.results.filter(result => result.values[index] != null), x = results.map(result => result.date);
  const doubtful = result => result.flags.some(flag => flag !== "outline");
  const marker = {
    size: results.length > 30 ? 7 : 10,
    opacity: 1,
    color: results.map(result => doubtful(result) ? "#fff" : colour),
    line: { color: results.map(result => result === shown ? SHOWN_COLOUR : colour), width: results.map(result => result === shown ? 4 : 2) },
  };
  const text = results.map(result => [`${result.date}: ${fixed(result.values[index])}`, ...result.flags.map(flag => FLAGS[flag].word)].join(", "));
  return [
    { x, y: results.map(result => result.smooth[index]), mode: "lines", line: { color: colour, shape: "spline", smoothing: 0.7 }, hoverinfo: "skip" },
    { x, y: results.map(result => result.values[index]), mode: "markers", marker, text, hoverinfo: "text", cliponaxis: false },
  ];
}

// One field stands beside its peers. Without `choose`, the chart is for paper.
function drawSeasons(container, fields, index, { shown, choose, width } = {}) {
  if (!window.Plotly) return;
  const colours = fields.map((_, n) => LINE_COLOURS[n % LINE_COLOURS.length]), [field] = fields;
  const peers = fields.length === 1 ? peersOf(field) : [], step = Math.ceil(peers.length / MOST_PEERS);
  const typical = typicalSeason(peers.filter((_, n) => n % step === 0), index);
  const traces = [
    { x: typical.map(([date]) => date), y: typical.map(([, value]) => value), mode: "lines", line: { color: PEER_COLOUR, dash: "dash", width: 1.5 }, hoverinfo: "skip" },
    ...fields.flatMap((one, n) => seasonTraces(one, index, colours[n], shown)),
  ];
  const axis = { fixedrange: true, gridcolor: "#e6eaec", zeroline: false };
  const values = traces.flatMap(trace => trace.y), [low, high] = [Math.min(...values), Math.max(...values)];
  const room = Math.max((high - low) / 12, (LEAST_SPAN - high + low) / 2);
  const layout = {
    width, height: 190, margin: { l: 38, r: 14, t: 10, b: 36 }, font: { size: 11 }, showlegend: false, dragmode: false, hovermode: "closest",
    xaxis: { ...axis, type: "date" }, yaxis: { ...axis, range: [low - room, high + room] },
  };
  const key = [
    ...fields.length > 1 ? fields.map((one, n) => element("span", {}, swatch(colours[n]), one.label)) : [],
    "Dots are measured. Hollow ones are hazy or a spike, and count less in the curve.",
    typical.length > 1 && ` Dashed: the median of ${plural(peers.length, `other ${field.crop ? `${field.crop} ` : ""}field`)}.`,
  ];
  if (container.firstChild) Plotly.purge(container.firstChild);
  const chart = element("div");
  container.replaceChildren(chart, element("div", { className: "note key" }, ...key));
  Plotly.newPlot(chart, traces, layout, { displayModeBar: false, staticPlot: !choose, responsive: !width });
  if (choose) chart.on("plotly_click", ({ points: [{ data, pointIndex }] }) => choose(data.x[pointIndex]));
}

// On the screen, once the library is there. Only the last that was asked for is drawn.
async function showSeasons(container, ...what) {
  const asked = container.asked = {};
  await chartsReady();
  if (asked === container.asked) drawSeasons(container, ...what);
}
