// Takes the span in view apart: its PnL by ticker and group, and its costs. The data are those of
// sections/breakdown.py. Period i runs from boundary i to boundary i + 1, each a close.

class Breakdown {
  constructor(section, data) {
    this.data = data;
    this.boundaries = numbersAt(data.boundaries);
    this.daily = this.boundaries.every(time => time % DAY === 0);
    this.total = section.querySelector(".total");
    const figures = [
      moneyColumn(row => row.pnl - row.cost),
      moneyColumn(row => row.pnl),
      numberColumn(row => row.cost, 0),
      numberColumn(row => row.fills, 0),
    ];
    const liveTable = (selector, columns) => {
      const table = section.querySelector(`${selector} table`);
      return table && new LiveTable(table, columns);
    };
    const ticker = tickerColumn(row => row.name, row => this.onticker?.(row.name));
    this.byTicker = liveTable(".by-ticker", [ticker, ...figures]);
    this.byGroup = liveTable(".by-group", [wordColumn(row => row.name), ...figures]);
    this.byCost = liveTable(".by-cost", [wordColumn(row => row.name), moneyColumn(row => row.money)]);

    this.menu = section.querySelector(".years");
    const years = new Set(Array.from(this.boundaries.subarray(1), time => dateOf(time).getUTCFullYear()));
    this.years = new Map([...years].map(year => [String(year), this.spanOf(year)]));
    const zoomed = Object.assign(new Option("the span zoomed to", "zoomed"), {hidden: true});
    this.menu.append(new Option("all years", ""), zoomed, ...[...years].map(year => new Option(year)));
    this.menu.onchange = () => inPlace(this.menu, () => zoom(this.years.get(this.menu.value) ?? null));
    for (const table of document.querySelectorAll("[data-periods]")) {
      table.tBodies[0].onclick = event => this.pick(event.target.closest("th, td"), table.dataset.periods);
    }
  }

  // The span of a year, or of one of its months: from the close before it to its last.
  spanOf(year, month) {
    const {boundaries} = this;
    const start = Date.UTC(year, month ?? 0) / 1000;
    const end = Date.UTC(year, (month ?? 11) + 1) / 1000;
    const first = clamp(countBelow(boundaries, start) - 1, 0, boundaries.length - 2);
    const last = Math.max(countBelow(boundaries, end) - 1, first + 1);
    return [boundaries[first], boundaries[last]];
  }

  // A click on a table of returns by year or month chooses that period.
  pick(cell, periods) {
    if (!cell?.textContent.trim()) return;
    const year = Number(cell.parentNode.cells[0].textContent);
    const isMonth = periods === "months" && cell.cellIndex >= 1 && cell.cellIndex <= 12;
    zoom(this.spanOf(year, isMonth ? cell.cellIndex - 1 : undefined));
    this.total.closest(".focus").scrollIntoView();
  }

  // The boundaries that enclose the span in view.
  get ends() {
    const {boundaries} = this;
    const [from, to] = view.span ?? [-Infinity, Infinity];
    const first = clamp(countBelow(boundaries, from + 1e-3) - 1, 0, boundaries.length - 2);
    return [first, clamp(countBelow(boundaries, to - 1e-3), first + 1, boundaries.length - 1)];
  }

  draw() {
    const year = [...this.years].find(([, span]) => String(span) === String(view.span))?.[0];
    this.menu.value = view.span ? year ?? "zoomed" : "";
    const account = this.data.accounts[view.model];
    if (!account) {
      this.total.textContent = "To keep the page small, this model's figures are only in the saved table.";
      for (const table of [this.byTicker, this.byGroup, this.byCost]) table?.show([]);
      return;
    }
    const [first, last] = this.ends;
    const cells = arraysAt(account.cells);
    const tickers = this.totals(cells, cells.ticker, this.data.tickers);
    this.byTicker.show(tickers);
    this.byGroup?.show(this.totals(cells, cells.group, this.data.groups));

    const equity = numbersAt(account.equity);
    const net = equity[last] - equity[first];
    const gross = sum(tickers.map(row => row.pnl));
    const costs = account.costs.map(([name, paid]) => ({name, money: -sum(numbersAt(paid).subarray(first, last))}));
    const rows = [{name: "what the positions made", money: gross}, ...costs.filter(cost => cost.money)];
    if (!equity[last] && equity[first]) rows.push({name: "debt left at ruin", money: net - sum(rows.map(row => row.money))});
    this.byCost.show([...rows, {name: "net", money: net}]);

    const [from, to] = [first, last].map(i => stamp(this.boundaries[i], this.daily));
    const gain = signed(net / equity[first], 3, "percent");
    const fills = figure(sum(tickers.map(row => row.fills)), 0);
    this.total.textContent = `From the close of ${from} to that of ${to}, the account made ${signed(net, 0)} `
      + `(${gain}): ${signed(gross, 0)} from its positions, and ${signed(net - gross, 0)} from costs and `
      + `interest. Fills: ${fills}.`;
  }

  // Sum the span's cells by their `codes`. The largest gains and losses come first.
  totals(cells, codes, names) {
    const [first, last] = this.ends;
    const rows = new Map();
    codes.forEach((code, i) => {
      if (cells.period[i] < first || cells.period[i] >= last) return;
      if (!rows.has(code)) rows.set(code, {name: names[code] ?? "no group", pnl: 0, cost: 0, fills: 0});
      for (const name of ["pnl", "cost", "fills"]) rows.get(code)[name] += cells[name][i];
    });
    return [...rows.values()].sort((a, b) => Math.abs(b.pnl - b.cost) - Math.abs(a.pnl - a.cost));
  }
}
