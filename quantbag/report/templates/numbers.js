// The page's numbers: reading the block that embedding.py wrote, and showing them as text.

let block;
const arrays = new Map();

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  block = new Uint8Array(await new Response(stream).arrayBuffer());
}

// The array at a place in the block. It carries the decimals to which it is exact.
function numbersAt(place) {
  const [start, length, width, decimals] = place, key = place.join();
  if (!arrays.has(key)) {
    const values = new Float64Array(length), scale = 10 ** decimals;
    for (let i = 0, whole = 0; i < length; i++) {
      let code = 0;
      for (let rank = width - 1; rank >= 0; rank--) code = code * 256 + block[start + rank * length + i];
      whole += code % 2 ? (code - 1) / 2 : -code / 2;
      values[i] = code ? whole / scale : NaN;
    }
    arrays.set(key, Object.assign(values, {decimals}));
  }
  return arrays.get(key);
}

const arraysAt = places => Object.fromEntries(Object.entries(places).map(([name, place]) => [name, numbersAt(place)]));

// How many of the sorted values are below `value`.
function countBelow(values, value, low = 0, high = values.length) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1; else high = middle;
  }
  return low;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const formats = new Map();

function figure(value, decimals, kind) {
  if (!Number.isFinite(value)) return "–";
  if (kind === "percent") return figure(value * 100, decimals - 2) + "%";
  const digits = clamp(decimals, 0, 20);
  if (!formats.has(digits)) {
    formats.set(digits, new Intl.NumberFormat("en-US", {minimumFractionDigits: digits, maximumFractionDigits: digits}));
  }
  const text = Math.abs(value) < 1e15 ? formats.get(digits).format(value) : value.toExponential(5);
  return text.replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

// Times are seconds since 1970 on the exchange's own clock, so they are read as if in UTC.
const DAY = 86400;
const dateOf = seconds => new Date(Math.round(seconds * 1000));

function stamp(seconds, daily) {
  const text = dateOf(seconds).toISOString().replace("T", " ");
  return daily ? text.slice(0, 10) : text.replace(/(:00)?\.000Z|Z/, "");
}

const sum = values => values.reduce((total, value) => total + value, 0);

// A price to six digits, without zeros after the cents.
function priceText(value) {
  const decimals = clamp(5 - Math.floor(Math.log10(Math.abs(value) || 1)), 2, 20);
  return figure(value, decimals).replace(/(\.\d\d\d*?)0+$/, "$1");
}

// A gain has a plus.
function signed(value, decimals, kind) {
  const text = figure(value, decimals, kind);
  return value > 0 && /[1-9]/.test(text) ? `+${text}` : text;
}

// Columns of a LiveTable, from what gives an item's value.
const wordColumn = key => ({key, cell: key});
const numberColumn = (key, decimals, kind) => ({key, cell: item => figure(key(item), decimals, kind)});
const gainColumn = (key, decimals) => ({key, cell: item => signed(key(item), decimals, "percent")});
const moneyColumn = key => ({key, cell: item => signed(key(item), 0)});
const tickerColumn = (key, choose) => ({
  key, cell: item => element("button", {className: "link", onclick: () => choose(item)}, key(item)),
});
