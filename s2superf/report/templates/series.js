// Questions about the fields' results. A composite's date is its span, as "first..last".
const DAY = 864e5;
const LEAST_FALL = 0.005, NOTABLE_FALL = 0.1;
const MOST_PEERS_MISSING = 0.2;  // beyond that share, a median would follow who is missing

const isSpan = date => date.includes("..");
const dateText = date => isSpan(date) ? `Composite, ${date.replace("..", " to ")}` : date;
const datesOf = results => [...new Set(results.map(result => result.date))].sort();
const DATES = datesOf(FIELDS.flatMap(field => field.results)), SPANS = datesOf(FIELDS.flatMap(field => field.composites));
const resultsOf = field => [...field.composites, ...field.results];

// That of the date, or else the last before it.
function resultOn(field, date) {
  return isSpan(date) ? field.composites.find(one => one.date === date) : field.results.findLast(one => one.date <= date);
}

const nearestResult = (field, date) => resultOn(field, date) ?? (isSpan(date) ? resultsOf(field).at(-1) : field.results[0] ?? field.composites.at(-1));

function median(values) {
  const sorted = values.toSorted((a, b) => a - b), middle = (sorted.length - 1) / 2;
  return sorted.length ? (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2 : null;
}

// From any date to a later one, up to `date`. Haze makes no fall, and nor does a new outline.
function largestFall(field, index, date) {
  let peak, fall;
  for (const result of isSpan(date) ? [] : field.results.filter(one => one.date <= date)) {
    if (result.flags.includes("outline")) peak = null;
    if (result.values[index] == null || result.flags.includes("haze")) continue;
    if (!peak || result.values[index] >= peak.values[index]) peak = result;
    const depth = peak.values[index] - result.values[index];
    if (depth > (fall?.depth ?? LEAST_FALL)) fall = { depth, from: peak, to: result };
  }
  return fall;
}

const fallText = ({ from, to }, index) => `from ${fixed(from.values[index])} on ${from.date} to ${fixed(to.values[index])} on ${to.date}`;

// On its smooth curve, and null beyond its first and last results.
function smoothOn(field, index, date) {
  const known = field.results.filter(result => result.smooth[index] != null);
  const [before, after] = [known.findLast(one => one.date <= date), known.find(one => one.date >= date)];
  if (!before || !after) return null;
  const share = (new Date(date) - new Date(before.date)) / (new Date(after.date) - new Date(before.date) || 1);
  return before.smooth[index] + share * (after.smooth[index] - before.smooth[index]);
}

// The fields that it is compared with: those of its crop, or all if the file names no crops.
function peersOf(field) {
  const crop = one => one.crop?.toLowerCase();
  return FIELDS.filter(other => other !== field && other.results.length && crop(other) === crop(field));
}

// As [date, value] pairs. The same fields count on every date, whether or not it was clear there.
function typicalSeason(peers, index) {
  return datesOf(peers.flatMap(peer => peer.results))
    .map(date => [date, peers.map(peer => smoothOn(peer, index, date)).filter(value => value != null)])
    .filter(([, values]) => values.length >= (1 - MOST_PEERS_MISSING) * peers.length)
    .map(([date, values]) => [date, median(values)]);
}
