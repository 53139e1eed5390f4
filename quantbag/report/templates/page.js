// A click on a heading sorts its table; cells with no number go last either way.
for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const words = heading.classList.contains("word");
    const order = heading.getAttribute("aria-sort");
    const rising = order ? order === "descending" : words;
    const keyed = [...body.rows].map(row => {
      const cell = row.cells[heading.cellIndex];
      const text = ((words ? cell : cell.firstChild)?.textContent ?? "").trim();
      const figure = text.replaceAll("−", "-").replaceAll(",", "").replace("<0.001", "0");
      return {row, text, number: {yes: 1, no: 0}[text] ?? parseFloat(figure)};
    });
    const way = rising ? 1 : -1;
    keyed.sort((a, b) => words
      ? way * a.text.localeCompare(b.text, undefined, {numeric: true})
      : isNaN(a.number) - isNaN(b.number) || way * (a.number - b.number) || 0);
    body.append(...keyed.map(each => each.row));
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  });
}

// Every chooser picks the model that all of them show.
const choosers = document.querySelectorAll(".chooser select");
for (const chooser of choosers) {
  chooser.addEventListener("change", () => {
    const top = chooser.getBoundingClientRect().top;
    for (const other of choosers) other.value = chooser.value;
    for (const part of document.querySelectorAll("[data-model]")) part.hidden = part.dataset.model !== chooser.value;
    scrollBy(0, chooser.getBoundingClientRect().top - top);
  });
}

// Pointing at a name in a legend picks out its line.
for (const entry of document.querySelectorAll(".legend li")) {
  const fade = on => entry.closest("figure").querySelectorAll("[data-pen]").forEach(
    part => part.classList.toggle("faded", on && part.dataset.pen !== entry.dataset.pen));
  entry.addEventListener("mouseenter", () => fade(true));
  entry.addEventListener("mouseleave", () => fade(false));
}
