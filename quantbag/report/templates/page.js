// Brings the saved page to life. Until this has run, it is whole but still.
unpack(document.getElementById("numbers").textContent).then(() => {
  const all = selector => [...document.querySelectorAll(selector)];
  document.documentElement.classList.add("live");
  view.pinned = new Set(JSON.parse(document.querySelector("main").dataset.pinned));
  for (const figure of all("[data-chart]")) new Chart(figure, JSON.parse(figure.dataset.chart));
  const books = document.getElementById("books"), holdings = new Holdings(books, JSON.parse(books.dataset.books));

  // Redrawing may change the height of what is above a control, which should stay under the pointer.
  function inPlace(control, change) {
    const top = control.getBoundingClientRect().top, anchor = control.offsetParent && control;
    change();
    redraw();
    if (anchor?.offsetParent) scrollBy(0, control.getBoundingClientRect().top - top);
  }

  for (const button of all("[data-pin]")) {
    button.onclick = () => inPlace(button, () => view.pinned.delete(button.dataset.pin) || view.pinned.add(button.dataset.pin));
  }
  for (const button of all(".unpin")) button.onclick = () => inPlace(button, () => view.pinned.clear());

  // Every chooser picks the model that all of them show.
  const choosers = all(".chooser select");
  function choose(number) {
    for (const chooser of choosers) chooser.value = number;
    for (const part of all("[data-model]")) part.hidden = part.dataset.model !== number;
    holdings.choose(Number(number));
  }
  for (const chooser of choosers) {
    chooser.disabled = chooser.length < 2;
    chooser.onchange = () => inPlace(chooser, () => choose(chooser.value));
  }

  choose(choosers[0].value);
  redraw();
  let width = innerWidth;
  addEventListener("resize", () => width !== (width = innerWidth) && redraw());
});
