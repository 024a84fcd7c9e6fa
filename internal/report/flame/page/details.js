// What the tooltip says about a box. A profile's text only ever becomes text nodes.

/** @param {string} tag @param {string} className @param {...(string | Node)} content @returns {HTMLElement} */
function element(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

/** @param {number} value @param {ProfileData} data @returns {string} */
function amount(value, { metric, unit }) {
  const units = unit === "nanoseconds" ? ["ns", "µs", "ms", "s"] : unit === "bytes" ? ["B", "KiB", "MiB", "GiB", "TiB"] : null;
  if (!units) return `${value.toLocaleString("en")} ${unit === "count" || !unit ? metric : unit}`;
  const step = unit === "bytes" ? 1024 : 1000;
  let i = 0;
  for (; Math.abs(value) >= step && i < units.length - 1; i++) value /= step;
  return `${Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[i]}`;
}

/** @param {string} className @param {string[][]} rows @returns {HTMLElement} */
function table(className, rows) {
  return element("table", className, ...rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)))));
}

/** @param {Tree} tree @param {Box} box @returns {HTMLElement[]} */
function describe(tree, box) {
  const { func, value, base } = box, { data } = tree.profile;
  const { self, places } = tree.inspect(box);
  const whole = tree.root.base || tree.root.value;
  /** @param {string} label @param {number} weight @param {string} sign */
  const row = (label, weight, sign = "") => [label, sign + amount(weight, data), sign + percent(weight, whole, 2)];

  const figures = data.compared
    ? [row("Base", base), row("Now", value), row("Change", value - base, value > base ? "+" : "")]
    : [row("Total", value), ...(func.kind === CODE ? [row("Self", self)] : [])];
  const origin = [func.origin, func.lang === "native" ? "" : func.lang, func.inlined ? "inlined" : ""];
  const parts = [
    element("div", "name", shorten(func.full ?? func.name, 600)),
    element("div", "origin", origin.filter(Boolean).join(" · ")),
    table("", figures),
  ];
  if (places.length) parts.push(table("lines", places.slice(0, 4).map(([place, weight]) => [place, percent(weight, whole, 2)])));
  return parts;
}
