// A field's season as a chart.
const DAY = 864e5;

const typicalSeason = (() => {
  const known = new Map();
  return index => cached(known, 50, index, () => d3.nest()
    .key(result => result.date).sortKeys(d3.ascending)
    .rollup(results => d3.median(results, result => result.values[index]))
    .entries(FIELDS.flatMap(field => field.results).filter(result => result.values[index] != null))
    .map(({ key, values }) => [new Date(key), values]));
})();

function drawSeason(container, field, index, shown, choose) {
  const [width, height, left, bottom] = [420, 150, 38, 22];
  const results = field.results.filter(result => result.values[index] != null);
  const own = results.map(result => [new Date(result.date), result.values[index]]);
  const others = FIELDS.length > 2 ? typicalSeason(index) : [], points = [...own, ...others];
  container.replaceChildren();
  if (!own.length) return;
  const [first, last] = d3.extent(points, point => +point[0]), [low, high] = d3.extent(points, point => point[1]);
  const x = d3.time.scale.utc().domain([first - 3 * DAY, last + 3 * DAY]).range([left, width - 12]);
  const y = d3.scale.linear().domain([low - 0.03, high + 0.03]).nice(4).range([height - bottom, 8]);
  const svg = d3.select(container).append("svg").attr({ class: "season", viewBox: `0 0 ${width} ${height}` });
  const days = d3.time.format.utc(last - first > 300 * DAY ? "%b %Y" : "%-d %b");
  svg.append("g").attr("transform", `translate(0,${height - bottom})`)
    .call(d3.svg.axis().scale(x).ticks(4).tickFormat(days));
  svg.append("g").attr("transform", `translate(${left},0)`)
    .call(d3.svg.axis().scale(y).orient("left").ticks(4).innerTickSize(left + 12 - width));
  const line = d3.svg.line().x(point => x(point[0])).y(point => y(point[1]));
  svg.append("path").attr({ class: "others", d: line(others) });
  svg.append("path").attr("d", line(own));
  svg.selectAll("circle").data(results).enter().append("circle")
    .attr({ cx: (_, n) => x(own[n][0]), cy: (_, n) => y(own[n][1]), r: results.length > 30 ? 3 : 5 })
    .classed({ flagged: result => result.flags, shown: result => result === shown })
    .on("click", result => choose?.(result))
    .append("title").text(result => `${result.date}: ${fixed(result.values[index])} ${result.flags}`);
  const notes = [others.length && "Dashed: the median of all fields.", results.some(result => result.flags) && "Hollow: a date with a note."];
  container.append(element("div", { className: "note" }, notes.filter(Boolean).join(" ")));
}
