// The list of all fields: its filters, its table, and what is said above it.
const MOST_FALLS = 5, MOST_MENUS = 4, MOST_CHOICES = 60;

const wordsOf = text => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().match(/\d+|\p{L}+/gu) ?? [];
const NAME_WORDS = new Map(FIELDS.map(field => [field, wordsOf(field.label)]));

// The attributes that part the fields into groups, each with its values.
const GROUPINGS = [...new Set(FIELDS.flatMap(field => Object.keys(field.attributes)))]
  .map(name => [name, [...new Set(FIELDS.map(field => field.attributes[name]))].filter(Boolean).sort()])
  .filter(([, values]) => values.length > 1 && values.length < FIELDS.length && values.length <= MOST_CHOICES)
  .slice(0, MOST_MENUS);

// A number must match whole, so that 7 is not 17, and counts in attributes only if no name has it.
function matcher(filter) {
  const tests = wordsOf(filter).map(word => {
    if (!/\d/.test(word)) return (name, others) => [...name, ...others].some(own => own.includes(word));
    const has = words => words.some(own => +own === +word), named = [...NAME_WORDS.values()].some(has);
    return (name, others) => has(named ? name : others);
  });
  return (field, flags) => {
    const others = tests.length ? wordsOf([...Object.values(field.attributes), ...flags.flatMap(flag => [flag, FLAGS[flag].word])].join(" ")) : [];
    return tests.every(test => test(NAME_WORDS.get(field), others));
  };
}

// Each field with its last result up to the date, filtered and sorted.
function tableRows({ date, filter, only, sort }, index) {
  const matches = matcher(filter), wanted = [...new URLSearchParams(only)], key = sort.replace("-", ""), sign = key === sort ? 1 : -1;
  return FIELDS.map((field, order) => {
    const result = resultOn(field, date), fall = largestFall(field, index, date), old = Boolean(result) && result.date !== date;
    return { field, result, old, largest: fall, name: order, area: field.area, value: result?.values[index], change: result?.changes[index], fall: fall?.depth ?? (result?.since ? 0 : null), weak: result?.weak };
  })
    .filter(({ field, result }) => matches(field, result?.flags ?? []) && wanted.every(([name, value]) => field.attributes[name] === value))
    .sort((a, b) => (a[key] == null) - (b[key] == null) || sign * (a[key] - b[key]));
}

function leadOf(rows, date, index) {
  const current = rows.filter(row => row.result && !row.old), old = rows.filter(row => row.old).length, none = rows.length - current.length - old;
  const middle = median(current.map(row => row.value).filter(value => value != null));
  const searched = current.filter(row => row.weak != null), weak = searched.filter(row => row.weak).length;
  const when = isSpan(date) ? `in the composite of ${date.replace("..", " to ")}` : `on ${date}`;
  return [
    `${current.length < rows.length ? `${current.length} of ` : ""}${plural(rows.length, "field")} seen ${when}${middle == null ? "" : `, with a median ${STYLES.indices[index].title} of ${fixed(middle)}`}.`,
    old && `${old} ${old > 1 ? "show" : "shows"} an older date, pale and dashed, and ${old > 1 ? "are" : "is"} left out of these figures.`,
    none && `${none} ${none > 1 ? "have" : "has"} no result by then.`,
    searched.length && `${weak || "None"} ${weak > 1 ? "have" : "has"} weak patches${weak ? ", outlined in red and worth a visit" : ""}.`,
  ].filter(Boolean).join(" ");
}

const fieldLink = (field, date) => element("a", { href: `#${new URLSearchParams({ field: field.name, date })}` }, field.label);

function fallsOf(rows, index) {
  return rows.filter(row => row.fall >= NOTABLE_FALL).sort((a, b) => b.fall - a.fall).slice(0, MOST_FALLS).map(({ field, largest }) => {
    const onclick = event => { event.preventDefault(); openField(field, { date: largest.to.date }); };
    return element("li", {}, Object.assign(fieldLink(field, largest.to.date), { onclick }), ` fell by ${fixed(largest.depth)}, ${fallText(largest, index)}.`);
  });
}

const columnTitles = index => ({ name: "Field", area: "ha", value: STYLES.indices[index].title, change: "Change", fall: "Fall", weak: "Weak ha" });

function cellsOf(row, date, index, colour) {
  const { field, result, largest } = row, day = one => element("span", { title: one, className: "unbroken" }, one.slice(5));
  const notes = [!result ? "no result" : row.old && `from ${result.date}`, ...(result?.flags ?? []).map(flag => FLAGS[flag].word)];
  const groups = GROUPINGS.map(([name]) => field.attributes[name]).filter(Boolean).join(" · ");
  const cell = (className, ...content) => element("td", { className }, ...content);
  return [
    cell("name", swatch(colour), fieldLink(field, date), note(groups), element("small", { className: "warning" }, notes.filter(Boolean).join(", "))),
    cell("area", fixed(row.area, 1)),
    cell("value", fixed(row.value), index === "ndvi" && result?.overCrop != null && note(`${signed(result.overCrop)} vs crop`)),
    cell("change", signed(row.change), row.change != null && element("small", {}, "since ", day(result.since))),
    cell("fall", fixed(row.fall), ...(largest ? [largest.from, largest.to] : []).map(one => note(day(one.date)))),
    cell(row.weak ? "weak found" : "weak", row.weak === 0 ? "0" : fixed(row.weak)),
  ];
}

function tableNotes(rows) {
  const flags = new Set(rows.flatMap(row => row.result?.flags ?? []));
  return paragraphs([
    DATES.length > 1 && "Change is since the field's last date without haze. Fall is its largest up to this date, between the two dates below it.",
    rows.some(row => row.result?.overCrop != null) && "Vs crop is how far NDVI lies above the median of that day's other fields of the same crop.",
    ...[...flags].map(flag => FLAGS[flag].meaning),
  ]);
}

function drawMenus(only) {
  const chosen = new URLSearchParams(only);
  byId("menus").replaceChildren(...GROUPINGS.map(([name, values]) => {
    const menu = element("select", { ariaLabel: name });
    offer(menu, [["", `Any ${name}`], ...values.map(value => [value, value])], chosen.get(name) ?? "");
    menu.onchange = () => { menu.value ? chosen.set(name, menu.value) : chosen.delete(name); go({ only: `${chosen}` }); };
    return menu;
  }));
}

function drawTable(rows, state, index, colourOf) {
  const charted = new Set(state.chart.split(",").filter(Boolean));
  const heads = Object.entries(columnTitles(index)).map(([key, title]) => {
    const ariaSort = { [key]: "ascending", [`-${key}`]: "descending" }[state.sort] ?? null;
    const onclick = () => go({ sort: state.sort === key ? `-${key}` : key });
    return element("th", { ariaSort, className: key }, element("button", { onclick }, title));
  });
  byId("table").tHead.replaceChildren(element("tr", {}, ...heads, element("th", { className: "charted" }, "Chart")));
  byId("table").tBodies[0].replaceChildren(...rows.map(row => {
    const { name, label } = row.field, onclick = event => { event.preventDefault(); openField(row.field); };
    const onchange = () => { charted.delete(name) || charted.add(name); go({ chart: [...charted].join() }); };
    const box = element("input", { type: "checkbox", checked: charted.has(name), ariaLabel: `Chart ${label}`, onchange });
    const last = element("td", { className: "charted", onclick: event => event.stopPropagation() }, box);
    return element("tr", { onclick, className: row.old ? "old" : "" }, ...cellsOf(row, state.date, index, colourOf(row)), last);
  }));
  const falls = fallsOf(rows, index), fields = FIELDS.filter(field => charted.has(field.name));
  byId("lead").textContent = leadOf(rows, state.date, index);
  byId("falls").replaceChildren(...falls);
  byId("falls-title").hidden = !falls.length;
  byId("table-notes").replaceChildren(...tableNotes(rows));
  drawMenus(state.only);
  byId("seasons").hidden = !fields.length;
  if (fields.length) showSeasons(byId("seasons"), fields, index, { choose: date => go({ date }) });
}
