// A table that can be sorted, and whose rows are rewritten in place so that a click is never lost.
//
// A column has a `title` and `subtitle`, a `key(item)` to sort by, and a `cell(item)` that gives
// `text`, `below` and `look`. It may `draw(node, item)` in place of the text.

const ROWS_AT_A_TIME = 200; // thousands of rows would take a browser longer than an instant lasts
const collator = new Intl.Collator("en-US", { numeric: true });

class Table {
  constructor(section, noun, onChoose) {
    Object.assign(this, { section, noun, onChoose, limit: ROWS_AT_A_TIME, order: null });
    this.body = section.querySelector("tbody");
    this.more = section.querySelector(".aside button");
    this.more.onclick = () => {
      this.limit += ROWS_AT_A_TIME;
      this.redraw();
    };
  }

  // Each item has a `stock`. `total` counts them before any search.
  show(columns, items, total, chosen) {
    const titles = JSON.stringify(columns.map((column) => [column.title, column.subtitle]));
    Object.assign(this, { columns, items, total, chosen });
    if (titles !== this.titles) {
      Object.assign(this, { titles, order: null });
      this.drawHead();
    }
    this.redraw();
  }

  drawHead() {
    const row = element("tr");
    this.columns.forEach((column, place) => {
      const button = element("button");
      button.append(element("span", column.title), element("small", column.subtitle));
      button.onclick = () => this.sortBy(place);
      row.appendChild(element("th", "", column.className)).append(button);
    });
    this.section.querySelector("thead").replaceChildren(row);
    this.body.replaceChildren();
  }

  sortBy(place) {
    const first = this.columns[place].ascends ? 1 : -1;
    this.order = { place, sign: this.order?.place === place ? -this.order.sign : first };
    const direction = this.order.sign > 0 ? "ascending" : "descending";
    this.section.querySelectorAll("th").forEach((head, other) => {
      head.ariaSort = other === place ? direction : null;
    });
    this.redraw();
  }

  // Empty values come last in either direction.
  sorted() {
    if (!this.order) return this.items;
    const { key } = this.columns[this.order.place];
    return [...this.items].sort((first, second) => {
      const [one, other] = [key(first), key(second)];
      if (!isKnown(one) || !isKnown(other)) return isKnown(other) - isKnown(one);
      return this.order.sign * (typeof one === "string" ? collator.compare(one, other) : one - other);
    });
  }

  redraw() {
    const shown = this.sorted().slice(0, this.limit);
    while (this.body.rows.length > shown.length) this.body.deleteRow(-1);
    shown.forEach((item, place) => this.fill(this.body.rows[place] ?? this.addRow(), item));
    const part = shown.length < this.total ? `${whole(shown.length)} of ` : "";
    const noun = this.total === 1 ? this.noun : `${this.noun}s`;
    setText(this.section.querySelector(".count"), `${part}${whole(this.total)} ${noun}`);
    this.more.hidden = shown.length === this.items.length;
  }

  addRow() {
    const row = this.body.insertRow();
    row.tabIndex = 0;
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    for (const column of this.columns) {
      row.appendChild(element("td", "", column.className)).append(element("span"), element("small"));
    }
    return row;
  }

  fill(row, item) {
    row.onclick = () => this.onChoose(item.stock);
    row.ariaCurrent = item.stock === this.chosen;
    this.columns.forEach((column, place) => {
      const [main, small] = row.cells[place].children;
      const { text = "", below = "", look = "" } = column.cell(item);
      main.className = look;
      if (column.draw) column.draw(main, item);
      else setText(main, text);
      setText(small, below);
    });
  }
}
