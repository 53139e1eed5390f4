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
      const digits = text.replace(/−|^sell /g, "-").replace(/,|^buy /g, "").replace(/<[\d.]+/, "0");
      return {row, text, number: {yes: 1, no: 0, none: 0}[text] ?? parseFloat(digits)};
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
