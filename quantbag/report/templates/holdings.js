// One model's book at any close. books.py describes the data.

// Arrays that run ticker after ticker, with `ends` to say where each ticker's entries stop.
class ByTicker {
  constructor(places) {
    Object.assign(this, arraysAt(places));
  }

  entries(column) {
    const start = this.ends[column - 1] ?? 0;
    return Array.from({length: this.ends[column] - start}, (_, i) => start + i);
  }

  // A ticker's last entry up to a row, if it has one.
  lastBy(column, row) {
    const start = this.ends[column - 1] ?? 0;
    const last = countBelow(this.row, row + 1, start, this.ends[column]) - 1;
    return last < start ? undefined : last;
  }
}

// What the book and the trades both read.
class Books {
  constructor(data) {
    const {closes, ...rest} = data;
    Object.assign(this, rest);
    for (const name of ["times", "priceDecimals", "shareDecimals"]) this[name] = numbersAt(data[name]);
    this.soundCloses = new ByTicker(closes);
    this.closesAsLoaded = new ByTicker(closes);
    for (const [name, scale] of Object.entries(arraysAt(data.scaleAsLoaded))) {
      this.closesAsLoaded[name] = this.soundCloses[name].map((value, i) => value * scale[i]);
    }
    this.daily = this.times.every(time => time % DAY === 0);
  }

  // With or without the doubtful moves, as the chosen model's account is.
  get closes() {
    return this.accounts[view.model].asLoaded ? this.closesAsLoaded : this.soundCloses;
  }

  get account() {
    const data = this.accounts[view.model];
    return (data.loaded ??= {
      ...arraysAt({equity: data.equity, opening: data.opening}),
      fills: new ByTicker(data.fills),
      trips: arraysAt(data.trips),
      allTrips: data.allTrips,
    });
  }

  price(whole, column) {
    return whole / 10 ** this.priceDecimals[column];
  }

  shares(whole, column) {
    return whole / 10 ** this.shareDecimals[column];
  }

  stamp(row) {
    return stamp(this.times[row], this.daily);
  }
}

class Holdings {
  constructor(section, books) {
    const find = selector => section.querySelector(selector);
    this.books = books;
    this.date = find("[type=date]");
    this.slider = find("[type=range]");
    this.summary = find(".summary");
    this.table = new LiveTable(find("table"), this.columns(), line => (line.fresh ? "fresh" : ""));
    const {times, firstRow} = books;
    this.lastRow = times.length - 1;

    Object.assign(this.slider, {min: firstRow, max: this.lastRow});
    Object.assign(this.date, {min: stamp(times[firstRow], true), max: stamp(times.at(-1), true)});
    this.slider.oninput = () => this.goTo(times[this.slider.valueAsNumber]);
    // A day with no bar shows the close before it.
    this.date.onchange = () => this.date.value && this.goTo(this.date.valueAsNumber / 1000 + DAY - 1e-3);
    for (const button of section.querySelectorAll("[data-step]")) {
      button.onclick = () => this.goTo(times[clamp(this.row + Number(button.dataset.step), 0, this.lastRow)]);
    }
  }

  rowAt(time) {
    const {times, firstRow} = this.books;
    return clamp(countBelow(times, time + 1e-4) - 1, firstRow, this.lastRow);
  }

  get row() {
    return this.rowAt(view.date ?? Infinity);
  }

  // The last bar is no choice of date: once the page is written again, it is the new last bar.
  goTo(time) {
    const row = this.rowAt(time);
    view.date = row === this.lastRow ? null : this.books.times[row];
    this.draw();
    remember();
  }

  // What was held at this close, or closed on this bar, the largest first.
  get lines() {
    const {books, row} = this;
    const {fills, opening, equity} = books.account;
    const lines = [];
    if (!(equity[row - books.firstRow] > 0)) return lines;
    for (const column of books.tickers.keys()) {
      const fill = fills.lastBy(column, row);
      const shares = books.shares(fills.position[fill] ?? opening[column], column);
      const fresh = fills.row[fill] === row;
      if (!shares && !fresh) continue;
      const bar = books.closes.lastBy(column, row);
      const close = books.price(books.closes.close[bar], column);
      const value = shares * (books.closes.unitValue?.[bar] ?? close) || 0;
      const weight = value / equity[row - books.firstRow];
      lines.push({column, fill, fresh, shares, close, closeRow: books.closes.row[bar], value, weight});
    }
    return lines.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  }

  draw() {
    const {books, row, lines} = this;
    const when = books.stamp(row);
    this.slider.value = row;
    this.slider.setAttribute("aria-valuetext", when);
    // The reader may still be typing a date.
    if (document.activeElement !== this.date) this.date.value = when.slice(0, 10);
    const sides = [[1, "long"], [-1, "short"]].flatMap(([sign, name]) => {
      const held = lines.filter(line => Math.sign(line.shares) === sign);
      const weight = Math.abs(sum(held.map(line => line.weight)));
      return held.length ? [`${figure(held.length, 0)} ${name} (${figure(weight, 3, "percent")})`] : [];
    });
    const worth = figure(books.account.equity[row - books.firstRow], 2);
    const held = sides.join(" and ") || "nothing";
    this.summary.textContent = `At the close of ${when} the account was worth ${worth} and held ${held}.`;
    this.table.show(lines, Infinity);
  }

  columns() {
    const {books} = this;
    const ofFill = name => line => books.account.fills[name][line.fill] ?? NaN;
    const traded = line => books.shares(ofFill("shares")(line), line.column);
    const price = line => books.price(ofFill("price")(line), line.column);
    const sharesText = (value, {column}) => figure(value, books.shareDecimals[column]);
    const oldDate = line => (line.closeRow < this.row ? [element("small", {}, `of ${books.stamp(line.closeRow)}`)] : []);
    const reason = line => books.reasons[ofFill("reason")(line)]?.[1] ?? "–";
    return [
      tickerColumn(line => books.tickers[line.column], line => this.onticker?.(line.column)),
      gainColumn(line => line.weight, 4),
      numberColumn(line => line.value, 0),
      {key: line => line.shares, cell: line => sharesText(line.shares, line)},
      {key: line => line.close, cell: line => [priceText(line.close), ...oldDate(line)]},
      {key: ofFill("row"), cell: line => (line.fill === undefined ? "earlier" : books.stamp(ofFill("row")(line)))},
      {key: traded, cell: line => sharesText(traded(line), line)},
      {key: price, cell: line => priceText(price(line))},
      wordColumn(reason),
    ];
  }
}
