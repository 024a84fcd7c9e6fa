// What colour a box is.

const GREW_HUE = 6, SHRANK_HUE = 212, MATCH_HUE = 312;

/** @param {number} hue @param {number} saturation @param {number} lightness @returns {string} */
function hsl(hue, saturation, lightness) {
  return `hsl(${Math.round(hue)},${Math.round(saturation)}%,${Math.round(lightness)}%)`;
}

class Colors {
  /**
   * @param {ProfileData} data
   * @param {"modules" | "languages"} by
   * @param {boolean} dark
   * @param {Set<Func> | null} matches null when nothing is searched for
   */
  constructor(data, by, dark, matches) {
    this.data = data;
    this.by = by;
    this.dark = dark;
    this.matches = matches;
    this.hues = new Map(data[by].map((swatch) => [swatch.name, swatch.hue]));
    this.text = dark ? "#f6f4f1" : "#211d1a";
    this.neutral = dark ? hsl(222, 11, 23) : hsl(35, 10, 89);
  }

  /** @param {number} hue @param {number} shade from 0 to 99 @returns {string} */
  tint(hue, shade) {
    const warm = hue < 60, varied = hue + shade * 0.16 - 8;
    return this.dark
      ? hsl(varied - (warm ? 4 : 0), warm ? 66 : 42, 34 + (shade % 10) * 0.8)
      : hsl(varied, warm ? 92 : 62, 70 + (shade % 10));
  }

  /** @param {number} change from -1 (gone) to 1 (new) @returns {string} */
  difference(change) {
    if (change === 0) return this.neutral;
    const strength = Math.abs(change), hue = change > 0 ? GREW_HUE : SHRANK_HUE;
    return this.dark
      ? hsl(hue, 12 + 52 * Math.sqrt(strength), 24 + 20 * strength)
      : hsl(hue, 25 + 60 * Math.sqrt(strength), 89 - 22 * strength);
  }

  /** @param {Box} box @returns {string} */
  fill({ func, value, base }) {
    if (this.matches?.has(func)) return this.dark ? hsl(MATCH_HUE, 62, 45) : hsl(MATCH_HUE, 82, 74);
    if (this.data.compared) return this.difference((value - base) / (Math.max(value, base) || 1));
    if (func.kind !== CODE) return this.neutral;
    return this.tint(this.hues.get(this.by === "modules" ? func.origin : func.lang) ?? 0, func.shade);
  }

  /** @param {Box} box @returns {boolean} whether a search has left it out */
  faded(box) {
    return this.matches !== null && !this.matches.has(box.func);
  }

  /** @returns {[string, string][]} names and their colours */
  legend() {
    if (this.data.compared) return [["more than in the base", this.difference(1)], ["the same", this.neutral], ["less", this.difference(-1)]];
    return this.data[this.by].slice(0, 8).filter(({ name }) => name).map(({ name, hue }) => [name, this.tint(hue, 52)]);
  }
}
