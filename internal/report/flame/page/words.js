// Figures in words, and elements to hold them. A profile's text only ever becomes text nodes.

/** @param {string} tag @param {string} className @param {...(string | Node)} content @returns {HTMLElement} */
function element(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

/** @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, units) {
  let i = 0;
  for (; Math.abs(value) >= step && i < units.length - 1; i++) value /= step;
  return `${Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[i]}`;
}

/** @param {number} nanoseconds @returns {string} */
function duration(nanoseconds) {
  return nanoseconds ? scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]) : "0 s";
}

/** @param {number} value @param {ProfileData} data @returns {string} it in the metric's own unit */
function counted(value, { metric, unit, parts }) {
  if (unit === "nanoseconds") return duration(value);
  if (unit === "bytes") return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
  if (parts > 1) return `${(value / parts).toLocaleString("en", { maximumFractionDigits: 9 })} samples`;
  return `${value.toLocaleString("en", { maximumFractionDigits: 1 })} ${unit === "count" || !unit ? metric : unit}`;
}

/** @param {number} value @param {ProfileData} data @returns {string} it as time, if it stands for time */
function amount(value, data) {
  return data.period ? duration((value * data.period) / data.parts) : counted(value, data);
}

/** @param {number} part @param {number} whole @param {number} decimals @returns {string} */
function percent(part, whole, decimals) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(decimals)}%`;
}

/** @param {Weight} weight @param {ProfileData} data @returns {string} the sign that goes before what grew in a comparison */
function signed({ value, base }, { compared }) {
  return compared && value > base ? "+" : "";
}

/** @param {number} nanoseconds since the start @param {Timeline} timeline @returns {string} in a long recording, the time of day */
function moment(nanoseconds, { start, bin, bins }) {
  const length = bin * bins, MINUTE = 60e9;
  if (!start || length < 5 * MINUTE) return `${Number((nanoseconds / 1e9).toFixed(bin < 1e6 ? 6 : bin < 1e7 ? 3 : 2))} s`;
  const date = new Date(start + nanoseconds / 1e6), time = date.toLocaleTimeString("en-GB");
  return length < 24 * 60 * MINUTE ? time : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time}`;
}

/** @param {string} text @param {number} room in letters @returns {string} */
function shorten(text, room) {
  return text.length <= room ? text : `${text.slice(0, room - 1)}…`;
}
