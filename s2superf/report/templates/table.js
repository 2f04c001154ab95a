// The table of all fields.
const resultOn = (field, date) => field.results.findLast(result => result.date <= date);

// Each field with its last result up to the date, filtered and sorted.
function tableRows({ date, filter, sort }, index) {
  const words = filter.toLowerCase().split(" "), key = sort.replace("-", ""), sign = key === sort ? 1 : -1;
  return FIELDS.map((field, order) => {
    const result = resultOn(field, date);
    const note = [result ? result.date < date && `from ${result.date}` : "no image yet", result?.flags].filter(Boolean).join("; ");
    return { field, name: order, area: field.area, value: result?.values[index], change: result?.changes[index], weak: result?.weak, note };
  })
    .filter(row => words.every(word => `${row.field.label} ${row.note}`.toLowerCase().includes(word)))
    .sort((a, b) => (a[key] == null) - (b[key] == null) || sign * (a[key] - b[key]));
}

function drawTable(rows, state, style, colourOf) {
  const titles = { name: "Field", area: "ha", value: STYLES.indices[style.name].title, change: "Change", weak: "Weak ha" };
  byId("table").tHead.replaceChildren(element("tr", {}, ...Object.entries(titles).map(([key, title]) => {
    const ariaSort = { [key]: "ascending", [`-${key}`]: "descending" }[state.sort] ?? null;
    const onclick = () => go({ sort: state.sort === key ? `-${key}` : key });
    return element("th", { ariaSort }, element("button", { onclick }, title));
  })));
  byId("table").tBodies[0].replaceChildren(...rows.map(row => {
    const link = element("a", { href: `#${new URLSearchParams({ field: row.field.name, date: state.date })}` }, row.field.label);
    const onclick = event => { event.preventDefault(); openField(row.field); };
    return element("tr", { onclick },
      element("td", {}, swatch(colourOf(row)), link, row.note && element("small", {}, row.note)),
      ...[fixed(row.area, 1), fixed(row.value), signed(row.change)].map(text => element("td", {}, text)),
      element("td", { className: row.weak ? "weak" : "" }, row.weak === 0 ? "0" : fixed(row.weak)));
  }));
  const searched = rows.filter(row => row.weak != null), weak = searched.filter(row => row.weak).length;
  const patches = searched.length ? ` ${weak || "None"} ${weak > 1 ? "have" : "has"} weak patches${weak ? ", outlined in red and worth a visit" : ""}.` : "";
  byId("lead").textContent = `${plural(rows.length, "field")} on ${state.date}.${patches}${DATES.length > 1 ? " Change is since each field's date before." : ""}`;
}
