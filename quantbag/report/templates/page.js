// Brings the saved page to life. Until this has run, it is whole but still.

const all = selector => [...document.querySelectorAll(selector)];
const main = document.querySelector("main");
const models = JSON.parse(main.dataset.models);
const defaults = {
  model: models[main.dataset.best],
  pin: JSON.parse(main.dataset.pinned),
};

// The reader's choices are kept in the address, so that a reload or a link keeps them.
function remember() {
  const query = new URLSearchParams();
  const text = time => stamp(time, time % DAY === 0);
  if (models[view.model] !== defaults.model) query.set("model", models[view.model]);
  if (view.date !== null) query.set("date", text(view.date));
  if (view.ticker) query.set("ticker", view.ticker);
  if (view.span) view.span.forEach(time => query.append("span", text(time)));
  if (String([...view.pinned]) !== String(defaults.pin)) {
    for (const model of view.pinned.size ? view.pinned : [""]) query.append("pin", model);
  }
  const address = Object.assign(new URL(location), {search: query});
  try {
    history.replaceState(null, "", address);
  } catch {
    // A page in a sandboxed frame has no address to keep them in.
  }
}

function recall() {
  const query = new URLSearchParams(location.search);
  const seconds = text => Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text) / 1000;
  const span = query.getAll("span").map(seconds);
  const date = seconds(query.get("date") ?? "");
  view.model = models.indexOf(models.includes(query.get("model")) ? query.get("model") : defaults.model);
  view.date = Number.isFinite(date) ? date : null;
  view.ticker = query.get("ticker");
  view.span = span[0] < span[1] ? span.slice(0, 2) : null;
  view.pinned = new Set(query.has("pin") ? query.getAll("pin").filter(Boolean) : defaults.pin);
}

// Redrawing may change the height of what is above a control, which should stay under the pointer.
function inPlace(control, change) {
  const top = control.getBoundingClientRect().top;
  change();
  if (control.offsetParent) scrollBy(0, control.getBoundingClientRect().top - top);
}

// Make the parts that follow the reader's choices, of those that this page has.
function makeWidgets() {
  const [book, trips, span] = ["books", "trips", "span"].map(id => document.getElementById(id));
  const books = book && new Books(JSON.parse(book.dataset.books));
  const holdings = books && new Holdings(book, books);
  const trades = books && trips && new Trades(trips, books);
  const breakdown = span && new Breakdown(span, JSON.parse(span.dataset.breakdown));
  if (trades) {
    holdings.onticker = column => trades.showTicker(column);
    trades.chart.onpick = time => holdings.goTo(time);
    if (breakdown) breakdown.onticker = name => trades.showTicker(books.tickers.indexOf(name));
  }
  view.onzoom = () => {
    breakdown?.draw();
    trades?.list();
    remember();
  };
  return {holdings, trades, breakdown};
}

function start() {
  document.documentElement.classList.add("live");
  recall();
  for (const figure of all("[data-chart]")) new Chart(figure, JSON.parse(figure.dataset.chart));
  const {holdings, trades, breakdown} = makeWidgets();

  function showModel() {
    for (const chooser of all("select.models")) chooser.value = view.model;
    for (const part of all("[data-model]")) part.hidden = Number(part.dataset.model) !== view.model;
    holdings?.draw();
    trades?.load();
    breakdown?.draw();
    redraw();
  }
  for (const chooser of all("select.models")) {
    chooser.disabled = chooser.length < 2;
    chooser.onchange = () => {
      view.model = Number(chooser.value);
      inPlace(chooser.closest("nav") ? sectionInView() : chooser, showModel);
      remember();
    };
  }

  function pin(button, change) {
    button.onclick = () => {
      change();
      colourPinned();
      inPlace(button, redraw);
      remember();
    };
  }
  for (const button of all("[data-pin]")) {
    pin(button, () => view.pinned.delete(button.dataset.pin) || view.pinned.add(button.dataset.pin));
  }
  for (const button of all(".unpin")) pin(button, () => view.pinned.clear());

  colourPinned();
  showModel();
  for (const fold of all("details")) fold.ontoggle = () => fold.open && redraw(fold);
  addEventListener("unfolded", () => redraw());
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) redraw();
    width = innerWidth;
  });
}

function sectionInView() {
  return all("section").find(section => section.getBoundingClientRect().bottom > 100) ?? main;
}

unpack(document.getElementById("numbers").textContent).then(start);
