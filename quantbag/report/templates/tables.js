// Sorts a table by a click on its heading, and says so where a table has more than is in view.

const MOST_LIVE_ROWS = 300;
const collator = new Intl.Collator(undefined, {numeric: true});

// Text always goes in as text, never as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Numbers and words sort as usual. A missing number goes last either way.
function compareKeys(a, b, way) {
  if (typeof a === "string") return way * collator.compare(a, b);
  return isNaN(a) - isNaN(b) || way * (a - b) || 0;
}

function sortSavedRows(table, heading, way) {
  const isWords = heading.classList.contains("word");
  const keyOf = cell => (isWords ? cell.textContent.trim() : Number(cell.dataset.rank) || NaN);
  const keyed = [...table.tBodies[0].rows].map(row => [keyOf(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => compareKeys(a, b, way));
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

// A table that a script fills. It sorts all its items, however few of them it has drawn.
class LiveTable {
  // A column has a `key` to sort an item by, and gives its `cell`'s content.
  constructor(table, columns, classOf = () => "") {
    Object.assign(this, {table, columns, classOf, items: [], order: null});
    table.live = this;
  }

  show(items, most = MOST_LIVE_ROWS) {
    this.items = items;
    if (this.order) {
      const {key} = this.columns[this.order.column];
      items.sort((a, b) => compareKeys(key(a), key(b), this.order.way));
    }
    this.table.tBodies[0].replaceChildren(...items.slice(0, most).map(item => this.row(item)));
    this.table.hidden = !items.length;
    showCue(this.table.parentNode);
  }

  row(item) {
    const headings = this.table.tHead.rows[0].cells;
    const cells = this.columns.map(({cell}, i) =>
      element(i ? "td" : "th", {className: headings[i].className}, ...[cell(item)].flat()));
    return element("tr", {className: this.classOf(item)}, ...cells);
  }

  sort(column, way) {
    this.order = {column, way};
    this.show(this.items);
  }
}

// Under a table's box, say what is out of view, with a button that shows every row.
function showCue(box) {
  const table = box.firstElementChild;
  box.cue ??= box.insertAdjacentElement("afterend", element("p", {className: "cue"}));
  const drawn = table.tBodies[0].rows.length;
  const count = table.live?.items.length ?? drawn;
  const cues = [];
  if (box.scrollHeight > box.clientHeight + 2 || drawn < count) {
    const showAll = () => {
      box.classList.remove("long");
      table.live?.show(table.live.items, Infinity);
      showCue(box);
    };
    const label = `Show all ${count.toLocaleString("en-US")} rows`;
    cues.push(element("button", {className: "link", onclick: showAll}, label));
  }
  if (box.scrollWidth > box.clientWidth + 2) cues.push(element("span", {}, "More columns →"));
  box.cue.replaceChildren(...cues);
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const order = heading.getAttribute("aria-sort");
    const rising = order ? order === "descending" : heading.classList.contains("word");
    if (table.live) table.live.sort(heading.cellIndex, rising ? 1 : -1);
    else sortSavedRows(table, heading, rising ? 1 : -1);
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  });
}

const cueWatcher = new ResizeObserver(boxes => boxes.forEach(({target}) => showCue(target)));
for (const box of document.querySelectorAll(".scroll")) cueWatcher.observe(box);

// Paper has no way to open a fold.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  for (const fold of closed) fold.open = true;
  dispatchEvent(new Event("unfolded"));
  addEventListener("afterprint", () => closed.forEach(fold => (fold.open = false)), {once: true});
});
