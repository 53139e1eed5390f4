// Draws a chart again from its numbers, for the span of time and the models that the reader has chosen.

const WIDTH = 2000, HEIGHT = 1000, FEW_BARS = 60;
const charts = [];
// The reader's choices, which the whole page shares. `span`, `date` and `ticker` may be null.
const view = {model: 0, span: null, date: null, ticker: null, pinned: new Set(), colours: new Map()};

function redraw(within = document) {
  for (const chart of charts) {
    const {figure} = chart;
    if (within.contains(figure) && figure.offsetParent && !figure.closest("details:not([open])")) chart.draw();
  }
}

// Zoom every time chart to a span, or with null to all dates.
function zoom(span) {
  view.span = span;
  for (const chart of charts) chart.ownSpan = null;
  redraw();
  view.onzoom();
}

// Colours come round again among many models. No two pinned ones may share one.
function colourPinned() {
  const swatches = [...document.querySelectorAll("[data-pen]")];
  const usual = new Map(swatches.map(swatch => [swatch.dataset.pen, swatch.getAttribute("color")]));
  const taken = new Set();
  view.colours.clear();
  for (const model of view.pinned) {
    const spare = `hsl(${(taken.size * 137.5) % 360} 70% 42%)`;
    const colour = [usual.get(model), ...usual.values()].find(colour => !taken.has(colour)) ?? spare;
    taken.add(colour);
    view.colours.set(model, colour);
  }
  for (const swatch of swatches) swatch.style.color = view.colours.get(swatch.dataset.pen) ?? "";
}

// From 0 at the first limit to 1 at the second.
function scale([low, high], log) {
  const at = log ? Math.log : value => value;
  return value => (at(value) - at(low)) / (at(high) - at(low));
}

function fitted(low, high, log) {
  if (low > high) return log ? [1, 10] : [0, 1];
  if (log) return fitted(Math.log(low), Math.log(high), false).map(Math.exp);
  const pad = high - low > 1e-11 * Math.max(Math.abs(high), 1e-3) ? (high - low) * 0.04 : Math.abs(low) / 100 || 0.01;
  return [low - pad, high + pad];
}

class Chart {
  constructor(figure, spec) {
    Object.assign(this, {figure, frame: figure.querySelector(".frame"), spec});
    this.reader = new Reader(this);
    charts.push(this);
  }

  set spec({x, y, series = [], points = []} = {}) {
    Object.assign(this, {x, y, points, listed: series, loaded: null, zooms: x?.kind === "time" && !points.length});
  }

  // The series, with their numbers; and the `stops`, which are all the places along x at which there is one to read.
  get series() {
    if (!this.loaded) {
      const load = given => given instanceof Float64Array ? given : given && numbersAt(given);
      this.loaded = this.listed.map(line => ({
        ...line, x: load(line.x), y: load(line.y), low: load(line.low),
        beside: (line.beside ?? []).map(([heading, values]) => [heading, load(values)]),
      }));
      const axes = new Set(this.loaded.filter(line => !line.level).map(line => line.x));
      this.stops = Float64Array.from(new Set([...axes].flatMap(values => [...values]))).sort();
      this.daily = this.x.daily ?? (this.points.length > 0 || this.stops.every(time => time % DAY === 0));
    }
    return this.loaded;
  }

  // Of several models, the pinned ones; or all, if none of them is. Lines of no model are always shown.
  get shown() {
    const models = new Set(this.series.map(line => line.model).filter(Boolean));
    const choosy = [...models].some(model => view.pinned.has(model));
    const visible = this.series.filter(line => !line.model || (choosy ? view.pinned.has(line.model) : !line.aside));
    return visible.map(line => ({...line, colour: view.colours.get(line.model) ?? line.colour}));
  }

  // A chart with nothing in the span zoomed to stays whole.
  get span() {
    const [low, high] = this.x.limits, [from, to] = (this.zooms && (this.ownSpan || view.span)) || this.x.limits;
    return Math.max(low, from) < Math.min(high, to) ? [Math.max(low, from), Math.min(high, to)] : [low, high];
  }

  draw() {
    if (!this.x) return;
    const {x, y, frame, shown, span} = this, parts = shown.map(line => this.part(line, span));
    const limits = this.points.length ? y.limits : this.heights(parts, span);
    const [across, up] = [this.across, this.up] = [scale(span, x.log), scale(limits, y.log)];
    const rows = this.points.length ? y.ticks : numberTicks(...limits, y);
    const most = clamp(Math.floor(frame.clientWidth / 62), 4, 10);
    const columns = x.kind === "time" ? timeTicks(...span, most, this.daily) : x.ticks;
    for (const old of frame.querySelectorAll(".x, .y")) old.remove();
    frame.prepend(
      ...rows.map(([at, label]) => element("span", {className: "y", style: `bottom:${100 * up(at)}%`}, element("span", {}, label))),
      ...columns.map(([at, label]) => element("span", {className: "x", style: `left:${100 * across(at)}%`}, label)));
    frame.style.setProperty("--margin", `${Math.max(0, ...rows.map(([, label]) => label.length))}ch`);
    parts.sort((a, b) => (a.depth ?? 0) - (b.depth ?? 0));
    frame.querySelector("svg").replaceChildren(...parts.flatMap(part => (part.corners ? this.marks(part) : this.paths(part))));

    const bars = this.bars = Math.max(1, ...parts.map(part => part.bars));
    const zoomed = span[0] > x.limits[0] || span[1] < x.limits[1], dates = this.figure.querySelector(".dates");
    if (y.means) this.figure.querySelector(".unit span").textContent = y.label + (bars > 1 ? `, mean of ${bars} bars` : "");
    if (dates) dates.textContent = zoomed ? span.map(time => stamp(time, this.daily)).join(" to ") : x.label;
    this.figure.classList.toggle("zoomed", zoomed);
    const models = new Set(shown.map(line => line.model));
    for (const button of this.figure.querySelectorAll("[data-pin]")) {
      button.setAttribute("aria-pressed", view.pinned.has(button.dataset.pin));
      button.parentNode.classList.toggle("off", !models.has(button.dataset.pin));
    }
    this.figure.querySelector(".unpin")?.toggleAttribute("hidden", !view.pinned.size);
    this.reader.refresh();
  }

  // A series within the span, and a point beyond each end. Where the chart asks for it, many bars become their mean.
  part(series, [from, to]) {
    if (series.level) return {...series, x: [from, to], bars: 1};
    if (!this.zooms) return {...series, bars: 1};
    const start = Math.max(countBelow(series.x, from) - 1, 0), end = countBelow(series.x, to) + 1;
    const [x, y, low] = [series.x, series.y, series.low].map(values => values?.subarray(start, end));
    const bars = this.y.means ? Math.ceil(x.length / this.y.means) : 1;
    if (bars <= 1) return {...series, x, y, low, bars: 1};
    const blocks = values => Array.from({length: Math.ceil(x.length / bars)}, (_, i) => values.subarray(i * bars, (i + 1) * bars));
    const means = values => values && blocks(values).map(block => sum(block) / block.length);
    return {...series, x: means(x), y: means(y), low: means(low), bars};
  }

  heights(parts, [from, to]) {
    let least = Infinity, greatest = -Infinity;
    for (const {x, y, low, kind} of parts) {
      for (const values of low ? [y, low] : [y]) {
        values.forEach((value, i) => {
          if (kind === "dots" && (x[i] < from || x[i] > to)) return;
          if (value < least) least = value;
          if (value > greatest) greatest = value;
        });
      }
    }
    return fitted(least, greatest, this.y.log);
  }

  // Marks of one shape. The frame stretches its paths, so their corners are scaled back to pixels.
  marks({x, y, colour, corners}) {
    const [wide, high] = [WIDTH / (this.frame.clientWidth || 1), HEIGHT / (this.frame.clientHeight || 1)];
    const outlines = Array.from(y, (value, i) => {
      const [left, top] = [this.across(x[i]) * WIDTH, (1 - this.up(value)) * HEIGHT];
      const points = corners.map(([dx, dy]) => `${(left + dx * wide).toFixed(1)} ${(top + dy * high).toFixed(1)}`);
      return Number.isFinite(left + top) ? `M${points.join(" ")}z` : "";
    });
    return [path({d: outlines.join(""), fill: colour})];
  }

  paths({x, y, low, kind, colour, width, dashes = [], level}) {
    const at = (values, i) => `${(this.across(x[i]) * WIDTH).toFixed(1)} ${((1 - this.up(values[i])) * HEIGHT).toFixed(1)}`;
    const runs = [[]];  // A missing value breaks the line.
    y.forEach((value, i) => Number.isFinite(value + (low?.[i] ?? 0)) ? runs.at(-1).push(i) : runs.push([]));
    const outline = run => `M${run.map(i => at(y, i)).join(" ")} ${low ? run.map(i => at(low, i)).reverse().join(" ") : ""}`;
    const lines = () => runs.filter(run => run.length).map(outline).join("");
    const dots = size => path({d: runs.flat().map(i => `M${at(y, i)}h.01`).join(""), stroke: colour, "stroke-width": size, class: "dots"});
    if (kind === "band") return [path({d: lines(), fill: colour, class: "band"})];
    if (kind === "dots") return [dots(width < 2 ? 5 : width)];
    const stroke = path({d: lines(), stroke: colour, "stroke-width": width, "stroke-dasharray": dashes.join(" ")});
    return this.zooms && !level && x.length <= FEW_BARS ? [stroke, dots(4)] : [stroke];
  }

  // The first and last of the stops that are in view.
  get inView() {
    const [from, to] = this.span, first = countBelow(this.stops, from - 1e-3);
    return [Math.min(first, this.stops.length - 1), Math.max(countBelow(this.stops, to + 1e-3) - 1, 0)];
  }

  // Zoom every chart to `count` steps from this one's stop `first`.
  zoomTo(first, count) {
    const last = this.stops.length - 1;
    count = clamp(Math.round(count), 2, last);
    first = clamp(Math.round(first), 0, last - count);
    const span = count >= last ? null : [this.stops[first], this.stops[first + count]];
    inPlace(this.frame, () => zoom(span));
  }

  // What the buttons and keys do. Zooming keeps the bar that was last read in view.
  act(action) {
    if (!this.zooms) return;
    const [first, last] = this.inView, count = last - first, {stop} = this.reader;
    const centre = stop >= first && stop <= last ? stop : (first + last) / 2;
    const [start, size] = {
      in: [centre - count / 4, count / 2], out: [centre - count, count * 2], all: [0, Infinity],
      earlier: [first - count / 2, count], later: [first + count / 2, count],
    }[action];
    this.zoomTo(start, size);
  }
}

const path = attributes => svgElement("path", attributes);

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
