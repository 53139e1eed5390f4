// Reads a chart's values where the mouse points, a finger taps or the arrow keys lead.

const STEPS = {ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity};
const ACTIONS = {"+": "in", "=": "in", "-": "out", 0: "all"};
const LEAST_DRAG = {mouse: 6, touch: 16};

class Reader {
  constructor(chart) {
    const {frame} = chart, part = className => frame.appendChild(element("div", {className, hidden: true}));
    // `stop` counts the chart's points, if it has any, and otherwise its stops.
    Object.assign(this, {chart, cursor: part("cursor"), brush: part("brush"), box: part("readout"), stop: undefined});
    this.box.setAttribute("role", "status");
    frame.tabIndex = 0;
    frame.setAttribute("role", "application");
    frame.setAttribute("aria-label", `${chart.figure.querySelector("h3").textContent}. The arrow keys read its values.`);
    frame.addEventListener("pointerdown", event => this.press(event));
    frame.addEventListener("pointermove", event => this.move(event));
    frame.addEventListener("pointerup", event => this.release(event));
    frame.addEventListener("pointerleave", event => event.pointerType === "mouse" && this.hide());
    frame.addEventListener("pointercancel", () => this.hide());
    frame.addEventListener("dblclick", () => chart.act("all"));
    frame.addEventListener("focus", () => frame.matches(":focus-visible") && this.step(0));
    frame.addEventListener("blur", () => this.hide());
    frame.addEventListener("keydown", event => this.key(event));
    for (const button of chart.figure.querySelectorAll("[data-act]")) button.onclick = () => chart.act(button.dataset.act);
  }

  // The point, or the stop in view, that is closest to the pointer.
  nearest({clientX, clientY}) {
    const {frame, points, stops, across, up} = this.chart, box = frame.getBoundingClientRect();
    const [first, last] = points.length ? [0, points.length - 1] : this.chart.inView;
    const sideways = x => box.left + across(x) * box.width - clientX;
    const distance = i => points.length
      ? Math.hypot(sideways(points[i][0]), box.bottom - up(points[i][1]) * box.height - clientY)
      : Math.abs(sideways(stops[i]));
    let best = first;
    for (let i = first + 1, least = distance(first); i <= last; i++) if (distance(i) < least) least = distance(best = i);
    return best;
  }

  press(event) {
    this.show(this.nearest(event));
    if (event.isPrimary && event.button === 0 && this.chart.zooms) {
      this.drag = {x: event.clientX, stop: this.stop};
      this.chart.frame.setPointerCapture(event.pointerId);
    }
  }

  move(event) {
    if (!this.chart.stops) return;
    this.show(this.nearest(event));
    if (this.drag && Math.abs(event.clientX - this.drag.x) > LEAST_DRAG[event.pointerType === "mouse" ? "mouse" : "touch"]) {
      const [from, to] = [this.drag.stop, this.stop].map(stop => 100 * this.chart.across(this.chart.stops[stop]));
      Object.assign(this.brush, {hidden: false, style: `left:${Math.min(from, to)}%;width:${Math.abs(to - from)}%`});
    }
  }

  release() {
    const {chart, drag, stop} = this, dragged = !this.brush.hidden;
    this.drag = null;
    this.brush.hidden = true;
    if (dragged) chart.zoomTo(Math.min(drag.stop, stop), Math.abs(stop - drag.stop));
    else chart.onpick?.(chart.stops[stop]);
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in STEPS) this.step(STEPS[event.key]);
    else if (event.key in ACTIONS) this.chart.act(ACTIONS[event.key]);
    else if (event.key === "Enter") this.chart.onpick?.(this.chart.stops[this.stop]);
    else if (event.key === "Escape") this.hide();
    else return;
    event.preventDefault();
  }

  // A step past the edge of a zoomed chart takes the view along.
  step(steps) {
    const {chart} = this;
    if (chart.points.length) return this.show(clamp((this.stop ?? 0) + steps, 0, chart.points.length - 1));
    const [first, last] = chart.inView;
    const stop = clamp(clamp(this.stop ?? last, first, last) + steps, 0, Math.max(chart.stops.length - 1, 0));
    if (chart.zooms && (stop < first || stop > last)) chart.zoomTo(stop < first ? stop : stop - (last - first), last - first);
    this.show(stop);
  }

  hide() {
    this.drag = null;
    this.box.hidden = this.cursor.hidden = this.brush.hidden = true;
  }

  refresh() {
    if (!this.box.hidden) this.step(0);
  }

  show(stop) {
    const {chart, box, cursor} = this, point = chart.points[this.stop = stop], at = point ? point[0] : chart.stops[stop];
    const share = at === undefined ? 0.5 : chart.across(at);  // Level lines alone have no stops.
    box.replaceChildren(...point ? [point[2]] : [element("b", {}, this.heading(at)), this.table(at)]);
    cursor.classList.toggle("ring", Boolean(point));
    cursor.style = `left:${100 * share}%;bottom:${point ? 100 * chart.up(point[1]) : 0}%`;
    box.hidden = cursor.hidden = false;
    // Beside the cursor, on the roomier side, and never off the screen.
    box.style.left = 0;
    const {left, width} = chart.frame.getBoundingClientRect(), size = box.offsetWidth;
    const wanted = share * width + (share > 0.5 ? -size - 12 : 12);
    box.style.left = `${clamp(wanted, 4 - left, document.documentElement.clientWidth - left - size - 4)}px`;
  }

  heading(at) {
    const {x, daily, series} = this.chart;
    if (at === undefined) return "At any size";
    if (x.kind === "time") return stamp(at, daily);
    return `${x.label.replace(" (log scale)", "")}: ${figure(at, series[0].x.decimals, x.kind).replace(/\.0+$/, "")}`;
  }

  // A row for each series that has a value here. One with no name of its own joins its model's row.
  table(at) {
    const {shown, y: axis, bars} = this.chart, rows = [], headings = new Set([""]);
    for (const {label, model, colour, x, y, low, beside, level} of shown) {
      const text = value => figure(value, y.decimals, axis.kind);
      for (const i of level ? [0] : x.reduce((found, place, i) => (place === at && found.push(i), found), [])) {
        if (!Number.isFinite(y[i]) || !(label || model)) continue;
        const value = low ? `${text(low[i])} to ${text(y[i])}` : text(y[i]);
        const modelRow = !label && rows.find(row => row.model === model);
        if (modelRow && low) modelRow.range = value;
        if (modelRow) continue;
        const cells = new Map([["", value], ...beside.map(([heading, values]) => [heading, figure(values[i], values.decimals)])]);
        rows.push({name: label || model, model, colour, cells});
        for (const heading of cells.keys()) headings.add(heading);
      }
    }
    const head = element("tr", {}, element("td"), ...[...headings].map(heading => element("td", {}, heading)));
    const body = rows.map(({name, colour, cells, range}) => element("tr", {},
      element("th", {}, element("i", {style: `background:${colour}`}), name),
      ...[...headings].map(heading => element("td", {}, cells.get(heading) ?? "", ...range && !heading ? [element("small", {}, range)] : []))));
    const note = bars > 1 ? [element("caption", {}, "This bar alone")] : [];
    return element("table", {}, ...note, ...headings.size > 1 ? [element("thead", {}, head)] : [], element("tbody", {}, ...body));
  }
}
