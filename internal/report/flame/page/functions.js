// The table of functions, and the callers and callees of the chosen one. Functions are indexes here.

/** @typedef {{index: number, self: Weight, total: Weight}} Cost */

const FIRST_ROWS = 200;

/** @param {Weight} weight @returns {number} */
const change = ({ value, base }) => value - base;

class FunctionTable {
  /** @param {Tree} tree @param {(changes: Partial<View>) => void} update */
  constructor(tree, update) {
    this.tree = tree;
    this.data = tree.profile.data;
    this.update = update;
    this.rows = FIRST_ROWS;
    this.costs = this.count((add, functionAt, { length }) => {
      for (let depth = 0; depth < length; depth++) add(functionAt(depth));
    }).filter(({ index }) => ![OWNER, STATE].includes(this.data.functions[index].kind));
  }

  /**
   * Adds up the stacks under the functions that pick names. A stack counts once for each.
   * @param {(add: (index: number) => void, functionAt: (depth: number) => number, stack: Stack) => void} pick
   * @returns {Cost[]}
   */
  count(pick) {
    const { frames } = this.tree.profile, { sites, functions } = this.data, countedIn = new Int32Array(functions.length).fill(-1);
    const costs = functions.map((_, index) => ({ index, self: { value: 0, base: 0 }, total: { value: 0, base: 0 } }));
    for (const stack of this.tree.root.stacks) {
      /** @param {number} depth */
      const functionAt = (depth) => sites[3 * frames[stack.start + depth]];
      addTo(costs[functionAt(stack.leaf)].self, stack.value);
      pick((index) => {
        if (countedIn[index] !== stack.index) addTo(costs[index].total, stack.value);
        countedIn[index] = stack.index;
      }, functionAt, stack);
    }
    return costs.filter(({ index }) => countedIn[index] >= 0);
  }

  /** @param {number} chosen @param {1 | -1} offset @returns {Cost[]} its callees, or for -1 its callers, heaviest first */
  neighbours(chosen, offset) {
    return this.count((add, functionAt, { length }) => {
      for (let depth = Math.max(0, -offset); depth < Math.min(length, length - offset); depth++) {
        if (functionAt(depth) === chosen) add(functionAt(depth + offset));
      }
    }).sort(this.order("total"));
  }

  /** @param {string} sort a column's key, after "-" to turn it round @returns {(a: Cost, b: Cost) => number} */
  order(sort) {
    const key = sort.replace(/^-/, ""), { functions } = this.data, sign = key === sort ? 1 : -1;
    /** @param {Cost} a @param {Cost} b @param {"self" | "total"} by */
    const heavier = (a, b, by) => Math.abs(change(b[by])) - Math.abs(change(a[by]));
    /** @param {Cost} a @param {Cost} b @param {"name" | "origin"} by */
    const earlier = (a, b, by) => functions[a.index][by].localeCompare(functions[b.index][by], "en");
    return (a, b) => sign * (key === "name" || key === "origin" ? earlier(a, b, key) : heavier(a, b, key === "total" ? key : "self")) || heavier(a, b, "total");
  }

  /** @param {View} view @param {Matches | null} matches */
  show(view, matches) {
    const { functions } = this.data;
    const costs = this.costs.filter(({ index }) => !matches || matches.functions.has(functions[index])).sort(this.order(view.sort));
    const headings = [["self", "Self", "number"], ["", "", "number amount"], ["total", "Total", "number"], ["", "", "number amount"],
      ["name", "Function", ""], ["origin", "Module", "origin"]].map(([key, title, className]) => this.heading(key, title, className, view.sort));
    const rows = costs.slice(0, this.rows).map((cost) => this.row(cost, [cost.self, cost.total], cost.index === view.chosen));
    byId("ranking").replaceChildren(this.table(headings, rows));
    if (costs.length > this.rows) {
      const more = element("button", "", `More: ${(costs.length - this.rows).toLocaleString("en")} are left`);
      more.onclick = () => {
        this.rows *= 3;
        this.show(view, matches);
      };
      byId("ranking").append(more);
    }
    this.showNeighbours(view.chosen);
  }

  /** @param {number} chosen */
  showNeighbours(chosen) {
    const func = this.data.functions[chosen];
    if (!func) return byId("neighbours").replaceChildren(element("p", "", "Choose a function to see its callers and callees."));
    /** @param {string} title @param {1 | -1} offset */
    const list = (title, offset) => this.table(
      [element("th", "number"), element("th", "number amount"), element("th", "", title), element("th", "origin")],
      this.neighbours(chosen, offset).slice(0, this.rows).map((cost) => this.row(cost, [cost.total], false)));
    byId("neighbours").replaceChildren(element("h2", "", headline(func)), list("Callers", -1), list("Callees", 1));
  }

  /** @param {HTMLElement[]} headings @param {HTMLElement[]} rows @returns {HTMLElement} */
  table(headings, rows) {
    const body = element("tbody", "");
    for (const row of rows) body.append(row);
    return element("table", "", element("thead", "", element("tr", "", ...headings)), body);
  }

  /** @param {string} key @param {string} title @param {string} className @param {string} sort @returns {HTMLElement} */
  heading(key, title, className, sort) {
    const cell = element("th", className);
    if (!key) return cell;
    const sorted = sort === key || sort === `-${key}`, falling = (sort === key) === (className === "number");
    if (sorted) cell.setAttribute("aria-sort", falling ? "descending" : "ascending");
    cell.append(element("button", `sort-${key}`, title + (sorted ? (falling ? " ▾" : " ▴") : "")));
    cell.onclick = () => this.update({ sort: sort === key ? `-${key}` : key });
    return cell;
  }

  /** @param {Cost} cost @param {Weight[]} weights @param {boolean} chosen @returns {HTMLElement} */
  row({ index }, weights, chosen) {
    const func = this.data.functions[index], name = element("td", "name", element("button", "", headline(func)));
    name.title = shorten(func.full ?? func.name, 600);
    const figures = weights.flatMap((weight) => [
      element("td", "number", signed(weight, this.data) + percent(change(weight), this.tree.whole, 2)),
      element("td", "number amount", signed(weight, this.data) + amount(change(weight), this.data).replace(` ${this.data.metric}`, "")),
    ]);
    const row = element("tr", chosen ? "chosen" : "", ...figures, name, element("td", "origin", func.origin));
    row.onclick = () => this.update({ chosen: index });
    return row;
  }
}
