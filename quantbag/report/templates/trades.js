// One model's round trips in the span that is in view, and its trades on one ticker's price.

const CLOSE_PEN = {colour: "#8d96a3", width: 1.2};
const TRIP_PEN = {colour: "#1c2430", width: 2, dashes: [4, 3]};
const LEAST_MARGIN_BARS = 5;

class Trades {
  constructor(section, books) {
    const find = selector => section.querySelector(selector);
    this.books = books;
    this.menu = find(".tickers");
    this.only = find(".only input");
    this.count = find(".count");
    this.chart = new Chart(find(".plot"));
    const isChosen = trip => trip.place === this.trip?.place;
    this.table = new LiveTable(find(".brief table"), this.columns(), trip => (isChosen(trip) ? "fresh" : ""));
    this.menu.onchange = () => this.plot(Number(this.menu.value));
    this.only.onchange = () => this.list();
  }

  // Take up the chosen model.
  load() {
    const {books} = this;
    const {fills, opening, trips} = books.account;
    const names = Object.keys(trips);
    this.trips = Array.from(trips.column, (_, place) => ({
      place, ...Object.fromEntries(names.map(name => [name, trips[name][place]])),
    }));
    const withTrips = new Set(trips.column);
    const isTraded = column => withTrips.has(column) || opening[column] || fills.entries(column).length;
    const traded = [...books.tickers.keys()].filter(isTraded);
    traded.sort((a, b) => collator.compare(books.tickers[a], books.tickers[b]));
    this.menu.replaceChildren(...traded.map(column => new Option(books.tickers[column], column)));
    this.menu.disabled = this.only.parentNode.hidden = traded.length < 2;
    this.chart.figure.hidden = !traded.length;
    const wanted = traded.find(column => books.tickers[column] === view.ticker);
    if (traded.length) this.plot(wanted ?? this.trips.at(-1)?.column ?? traded[0], null, false);
    else this.list();
  }

  // List the trips that were open at some time in the span, the latest first.
  list() {
    const {times, account} = this.books;
    const [from, to] = view.span ?? [-Infinity, Infinity];
    const inSpan = trip => times[trip.entry] <= to && (trip.exit < 0 || times[trip.exit] > from);
    const trips = this.trips.filter(trip => inSpan(trip) && (!this.only.checked || trip.column === this.column));
    const where = view.span ? " were open in the span in view" : " in all";
    let text = `${figure(trips.length, 0)}${where}.`;
    if (this.trips.length < account.allTrips) {
      text = `${figure(trips.length, 0)} are listed${view.span ? " for the span in view" : ""}. `
        + `Of ${figure(account.allTrips, 0)}, the page keeps the latest, the longest, the best and the worst.`;
    }
    this.count.textContent = text;
    this.table.show(trips.reverse());
  }

  showTicker(column) {
    this.plot(column);
    this.chart.figure.scrollIntoView({block: "nearest"});
  }

  showTrip(trip) {
    this.plot(trip.column, trip);
    this.chart.figure.scrollIntoView({block: "nearest"});
  }

  // Draw a ticker's price. With a `trip`, this chart alone is zoomed to it.
  plot(column, trip = null, isChoice = true) {
    const {books, chart} = this;
    const {closes, times} = books;
    Object.assign(this, {column, trip});
    this.menu.value = column;
    const bars = closes.entries(column);
    const close = this.prices(bars.map(i => closes.close[i]));
    const line = {label: "close", kind: "line", ...CLOSE_PEN, x: this.times(bars.map(i => closes.row[i])), y: close};
    const marks = this.marks();
    const sorted = close.toSorted();
    const pad = times.length > 1 ? 0 : DAY;
    chart.spec = {
      x: {kind: "time", label: "", limits: [times[0] - pad, times.at(-1) + pad], daily: books.daily},
      y: {kind: "number", log: sorted[0] > 0 && sorted.at(-1) > 3 * sorted[0]},
      series: [line, ...(trip ? [this.tripLine(trip, close.at(-1))] : []), ...marks],
    };
    chart.ownSpan = trip && this.around(trip);
    chart.reader.stop = undefined;
    chart.figure.querySelector(".legend").replaceChildren(...marks.map(legendEntry));
    chart.draw();
    this.list();
    if (isChoice) {
      view.ticker = books.tickers[column];
      remember();
    }
  }

  times(rows) {
    return Float64Array.from(rows, row => this.books.times[row]);
  }

  prices(wholes) {
    const {books, column} = this;
    const values = Float64Array.from(wholes, whole => books.price(whole, column));
    return Object.assign(values, {decimals: books.priceDecimals[column]});
  }

  shares(wholes) {
    const {books, column} = this;
    const values = Float64Array.from(wholes, whole => books.shares(whole, column));
    return Object.assign(values, {decimals: books.shareDecimals[column]});
  }

  around({entry, exit}) {
    const {times} = this.books;
    const end = exit < 0 ? times.length - 1 : exit;
    const margin = Math.max(Math.round((end - entry) / 2), LEAST_MARGIN_BARS);
    return [times[Math.max(entry - margin, 0)], times[Math.min(end + margin, times.length - 1)]];
  }

  // A stroke from a trip's entry to its exit, or to the last close while it is open.
  tripLine({entry, exit, entryPrice, exitPrice}, lastClose) {
    const y = this.prices([entryPrice, exitPrice]);
    if (Number.isNaN(exitPrice)) y[1] = lastClose;
    const x = this.times([entry, exit < 0 ? this.books.times.length - 1 : exit]);
    return {label: "this trip", kind: "line", ...TRIP_PEN, x, y};
  }

  // The ticker's trades: the ends of its listed trips before the books begin, and then every fill.
  get trades() {
    const {books, column} = this;
    const {fills, opening} = books.account;
    const trades = [];
    for (const trip of this.trips) {
      if (trip.column !== column || trip.entry >= books.firstRow) continue;
      const [entered, left] = trip.long ? ["bought", "sold"] : ["sold", "bought"];
      trades.push({row: trip.entry, price: trip.entryPrice, way: entered});
      if (trip.exit >= 0 && trip.exit < books.firstRow) {
        trades.push({row: trip.exit, price: trip.exitPrice, way: left, reason: trip.reason});
      }
    }
    let before = opening[column];
    for (const i of fills.entries(column)) {
      const [shares, position] = [fills.shares[i], fills.position[i]];
      // A roll closes a position and opens it again. Only the second is marked.
      if (!position && books.reasons[fills.reason[i]][0] === "roll") continue;
      let way = shares > 0 ? "bought" : "sold";
      if (Math.sign(position) === Math.sign(before)) way = "resized";
      trades.push({row: fills.row[i], price: fills.price[i], way, reason: fills.reason[i], shares, position});
      before = position;
    }
    return trades;
  }

  // A series for each kind of trade. A reason with a mark of its own is a kind.
  marks() {
    const {marks, reasons} = this.books;
    const kinds = new Map();
    for (const trade of this.trades) {
      const [reason, words] = reasons[trade.reason] ?? [];
      const [kind, label] = marks[reason] ? [reason, words] : [trade.way, trade.way];
      if (!kinds.has(kind)) kinds.set(kind, {label, trades: []});
      kinds.get(kind).trades.push(trade);
    }
    const series = [...kinds].map(([kind, {label, trades}]) => ({
      label, kind: "dots", colour: marks[kind][0], corners: marks[kind][1],
      depth: 2 + (kind !== "resized") + !["resized", "bought", "sold"].includes(kind),
      x: this.times(trades.map(trade => trade.row)),
      y: this.prices(trades.map(trade => trade.price)),
      beside: [
        ["traded", this.shares(trades.map(trade => trade.shares))],
        ["then held", this.shares(trades.map(trade => trade.position))],
      ],
    }));
    return series.sort((a, b) => a.depth - b.depth);
  }

  columns() {
    const {books} = this;
    const dateColumn = name => ({
      key: trip => (trip[name] < 0 ? Infinity : trip[name]),
      cell: trip => (trip[name] < 0 ? "–" : books.stamp(trip[name])),
    });
    return [
      tickerColumn(trip => books.tickers[trip.column], trip => this.showTrip(trip)),
      wordColumn(trip => (trip.long ? "long" : "short")),
      dateColumn("entry"),
      dateColumn("exit"),
      numberColumn(trip => trip.bars, 0),
      moneyColumn(trip => trip.pnl),
      gainColumn(trip => trip.gain, 4),
      gainColumn(trip => trip.runUp, 3),
      gainColumn(trip => trip.drawdown, 3),
      wordColumn(trip => books.reasons[trip.reason][1]),
    ];
  }
}

function legendEntry({label, colour, corners}) {
  const swatch = svgElement("svg", {class: "swatch mark-swatch", viewBox: "-9 -7 18 14", "aria-hidden": true});
  swatch.append(svgElement("path", {d: `M${corners.join(" ")}z`, fill: colour}));
  return element("li", {}, swatch, label);
}
