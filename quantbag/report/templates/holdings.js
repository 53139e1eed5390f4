// One model's book at any close, and its trades on one ticker's price. holdings.py describes the data.

class Holdings {
  constructor(section, data) {
    const find = selector => section.querySelector(selector);
    Object.assign(this, {data, times: numbersAt(data.times), priceDecimals: numbersAt(data.priceDecimals)});
    Object.assign(this, {shareDecimals: numbersAt(data.shareDecimals), closes: this.loaded(data.closes)});
    Object.assign(this, {date: find("[type=date]"), slider: find("[type=range]"), menu: find(".tickers")});
    Object.assign(this, {summary: find(".summary"), table: find(".book table"), row: this.times.length - 1});
    this.daily = this.times.every(time => time % DAY === 0);
    this.chart = new Chart(find(".plot"));
    this.chart.onpick = time => this.goTo(countBelow(this.times, time));

    Object.assign(this.slider, {max: this.row, oninput: () => this.goTo(this.slider.valueAsNumber)});
    Object.assign(this.date, {min: stamp(this.times[0], true), max: stamp(this.times.at(-1), true)});
    // A day with no bar shows the close before it. The box is left as it is, since the reader may still be typing.
    this.date.onchange = () => this.date.value && this.goTo(countBelow(this.times, this.date.valueAsNumber / 1000 + DAY) - 1, true);
    for (const button of section.querySelectorAll("[data-step]")) button.onclick = () => this.goTo(this.row + Number(button.dataset.step));
    this.menu.onchange = () => this.plot(Number(this.menu.value));
  }

  // Arrays that run ticker after ticker, with `ends` to say where each ticker's entries stop.
  loaded({model, ...places}) {
    const table = Object.fromEntries(Object.entries(places).map(([name, place]) => [name, numbersAt(place)]));
    const range = column => [table.ends[column - 1] ?? 0, table.ends[column]];
    const lastBy = (column, row) => {
      const [start, end] = range(column), found = countBelow(table.row, row + 1, start, end) - 1;
      return found < start ? undefined : found;
    };
    return {...table, model, range, lastBy};
  }

  choose(number) {
    const fills = this.fills = this.loaded(this.data.accounts[number]), {tickers} = this.data;
    const traded = [...tickers.keys()].filter(column => fills.opening[column] || fills.lastBy(column, Infinity) !== undefined);
    traded.sort((a, b) => tickers[a].localeCompare(tickers[b]));
    this.menu.replaceChildren(...traded.map(column => new Option(tickers[column], column)));
    this.menu.disabled = traded.length < 2;
    this.goTo(this.row);
    this.chart.figure.hidden = !traded.length;
    if (traded.length) this.plot(traded.includes(this.column) ? this.column : this.book[0]?.column ?? traded[0]);
  }

  // What was held at this close, or closed on this bar, the largest first.
  get book() {
    const {fills, closes, row} = this, lines = [];
    for (const column of fills.equity[row] > 0 ? this.data.tickers.keys() : []) {
      const fill = fills.lastBy(column, row);
      const shares = (fills.position[fill] ?? fills.opening[column]) / 10 ** this.shareDecimals[column];
      const close = closes.close[closes.lastBy(column, row)] / 10 ** this.priceDecimals[column];
      if (shares || fills.row[fill] === row) lines.push({column, fill, shares, close, value: shares * close || 0});
    }
    return lines.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  }

  goTo(row, typed) {
    row = this.row = this.slider.value = clamp(row, 0, this.times.length - 1);
    const {fills, book} = this, equity = fills.equity[row], when = stamp(this.times[row], this.daily);
    if (!typed) this.date.value = when.slice(0, 10);
    this.slider.setAttribute("aria-valuetext", when);
    const side = (sign, name) => {
      const own = book.filter(line => Math.sign(line.shares) === sign), value = own.reduce((sum, line) => sum + line.value, 0);
      return own.length ? [`${figure(own.length, 0)} ${name} (${figure(Math.abs(value) / equity, 3, "percent")})`] : [];
    };
    const held = [...side(1, "long"), ...side(-1, "short")].join(" and ") || "nothing";
    this.summary.textContent = `At the close of ${when} the account was worth ${figure(equity, 2)} and held ${held}.`;
    this.table.tBodies[0].replaceChildren(...book.map(line => this.line(line, equity)));
    this.table.hidden = !book.length;
    this.table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  }

  line({column, fill, shares, close, value}, equity) {
    const {fills, data} = this, ofShares = this.shareDecimals[column], ofPrices = this.priceDecimals[column];
    const cell = (text, className = "") => element("td", {className}, text), traded = fill !== undefined;
    const name = element("button", {className: "link", onclick: () => this.plot(column, true)}, data.tickers[column]);
    return element("tr", {className: fills.row[fill] === this.row ? "fresh" : ""},
      element("th", {}, name), cell(figure(value / equity, 4, "percent")), cell(figure(value, 0)),
      cell(figure(shares, ofShares)), cell(figure(close, ofPrices)),
      cell(traded ? stamp(this.times[fills.row[fill]], this.daily) : "earlier", "word"),
      cell(figure(fills.shares[fill] / 10 ** ofShares, ofShares)), cell(figure(fills.price[fill] / 10 ** ofPrices, ofPrices)),
      cell(traded ? data.reasons[fills.reason[fill]][0] : "–", "word"));
  }

  plot(column, scroll) {
    const {fills, closes, times, data, chart} = this, ofShares = this.shareDecimals[column], ofPrices = this.priceDecimals[column];
    this.column = this.menu.value = column;
    const entries = table => (([start, end]) => Array.from({length: end - start}, (_, i) => start + i))(table.range(column));
    const picked = (values, own, decimals) => Object.assign(Float64Array.from(own, i => values[i] / 10 ** decimals), {decimals});
    const dated = (table, own) => Float64Array.from(own, i => times[table.row[i]]);
    // The legend holds each kind's pen.
    const pen = kind => JSON.parse(chart.figure.querySelector(`[data-kind="${kind}"]`).dataset.pen);

    const marks = new Map();
    let before = fills.opening[column];
    for (const i of entries(fills)) {
      const [reason, isExit] = data.reasons[fills.reason[i]], after = fills.position[i], way = fills.shares[i] > 0 ? "bought" : "sold";
      const kind = isExit ? "exit" : Math.sign(after) === Math.sign(before) ? "resized" : way, label = isExit ? reason : kind;
      if (!marks.has(label)) marks.set(label, {kind, own: []});
      marks.get(label).own.push(i);
      before = after;
    }
    const bars = entries(closes), close = picked(closes.close, bars, ofPrices);
    const series = [...marks].map(([label, {kind, own}]) => ({
      label, kind: "dots", ...pen(kind), x: dated(fills, own), y: picked(fills.price, own, ofPrices),
      beside: [["shares", picked(fills.shares, own, ofShares)], ["then held", picked(fills.position, own, ofShares)]],
    })).sort((a, b) => a.width - b.width);
    const sorted = close.toSorted(), pad = times.length > 1 ? 0 : DAY;
    chart.spec = {
      x: {kind: "time", label: "", limits: [times[0] - pad, times.at(-1) + pad], daily: this.daily},
      y: {kind: "number", log: sorted[0] > 0 && sorted.at(-1) > 3 * sorted[0]},
      series: [{label: "close", kind: "line", ...pen("close"), x: dated(closes, bars), y: close}, ...series],
    };
    chart.reader.stop = undefined;
    chart.draw();
    if (scroll) chart.figure.scrollIntoView({block: "nearest"});
  }
}
