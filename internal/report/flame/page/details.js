// What the tooltip says about a box.

/** @param {string} className @param {string[][]} rows @returns {HTMLElement} */
function table(className, rows) {
  return element("table", className, ...rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)))));
}

/** @param {Func} func @returns {string} a name in which the function's own can be found at a glance */
function headline(func) {
  const name = func.headline ?? func.name, LONGEST = 160;
  return name.length <= LONGEST ? name : `${name.slice(0, LONGEST / 2)}…${name.slice(-LONGEST / 2)}`;
}

/** @param {Tree} tree @param {Box} box @returns {HTMLElement[]} */
function describe(tree, box) {
  const { func, value, base } = box, { data, waits } = tree.profile;
  const { self, lines } = tree.inspect(box);
  /** @param {string} label @param {number} weight @param {string} sign @returns {string[]} */
  const row = (label, weight, sign = "") => {
    const figures = [amount(weight, data), ...(data.period ? [counted(weight, data)] : []), percent(weight, tree.whole, 2)];
    return [label, ...figures.map((figure) => sign + figure)];
  };
  const figures = data.compared
    ? [row("Base", base), row("Now", value), row("Change", value - base, signed(box, data))]
    : [row("Total", value), ...(func.kind === CODE ? [row("Self", self)] : [])];
  if (waits) figures.push(...box.activities.flatMap((weight, i) => (weight ? [row(page.activities[i], weight)] : [])));

  const parts = [element("div", "name", headline(func))], full = func.full ?? func.name;
  if (full !== headline(func)) parts.push(element("div", "full", shorten(full, 160)));
  const origin = [func.origin, func.lang === "native" ? "" : func.lang, func.inlined ? "inlined" : ""];
  parts.push(element("div", "origin", origin.filter(Boolean).join(" · ")), table("", figures));
  if (lines.length) parts.push(table("lines", lines.slice(0, 4).map(([line, weight]) => [line, percent(weight, tree.whole, 2)])));
  return parts;
}
