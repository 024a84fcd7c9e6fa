// What colour a box is.

const GREW_HUE = 6, SHRANK_HUE = 212, MATCH_HUE = 312;

/** By activity. Running is warm, and so is wanting to run; the waits are cool. */
const ACTIVITY_HUES = [24, 48, 266, 204, 160, undefined];

/** @param {number} hue @param {number} saturation @param {number} lightness @returns {string} */
function hsl(hue, saturation, lightness) {
  return `hsl(${Math.round(hue)},${Math.round(saturation)}%,${Math.round(lightness)}%)`;
}

class Colors {
  /**
   * @param {ProfileData} data
   * @param {"modules" | "languages" | "activities"} by
   * @param {boolean} dark
   * @param {Set<Func> | null} matches null when nothing is searched for
   */
  constructor(data, by, dark, matches) {
    this.data = data;
    this.by = by;
    this.dark = dark;
    this.matches = matches;
    this.hues = new Map(this.swatches.map((swatch) => [swatch.name, swatch.hue]));
    this.neutral = dark ? hsl(222, 11, 23) : hsl(35, 10, 89);
  }

  /** @returns {Swatch[]} */
  get swatches() {
    return this.by === "activities" ? [] : this.data[this.by];
  }

  /** @param {number} activity @param {number} shade @returns {string} */
  activity(activity, shade = 52) {
    return this.tint(ACTIVITY_HUES[activity], shade);
  }

  get match() {
    return hsl(MATCH_HUE, 85, 74);
  }

  /** @param {number | undefined} hue none for what the legend has no room for @param {number} shade from 0 to 99 @returns {string} */
  tint(hue, shade) {
    const lift = (shade % 10) * 0.8 - (this.dark ? 10 : 0);
    if (hue === undefined) return hsl(220, 14, 78 + lift);
    // Blues look darker than they are.
    const [saturation, lightness] = hue < 60 ? [90, 70] : hue > 190 ? [72, 76] : [52, 70];
    return hsl(hue + shade / 10 - 5, saturation * (this.dark ? 0.82 : 1), lightness + lift);
  }

  /** @param {Box} box @param {boolean} faded @returns {string} the colour of its letters */
  ink({ func }, faded) {
    const bright = this.matches?.has(func) || (!this.data.compared && (func.kind === CODE || func.kind === STATE || this.by === "activities"));
    return this.dark && (faded || !bright) ? "#f6f4f1" : "#1b1816";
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
  fill(box) {
    const { func, value, base } = box;
    if (this.matches?.has(func)) return this.match;
    if (this.data.compared) return this.difference((value - base) / (Math.max(value, base) || 1));
    if (func.kind === STATE) return this.activity(func.activity ?? 0);
    if (this.by === "activities") return this.activity(box.activities.indexOf(Math.max(...box.activities)), 50 + (func.shade % 10));
    if (func.kind !== CODE) return this.neutral;
    return this.tint(this.hues.get(this.by === "modules" ? func.group : func.lang), func.shade);
  }

  /** @param {Box} box @returns {boolean} whether a search has left it out */
  faded(box) {
    return this.matches !== null && !this.matches.has(box.func);
  }

  /** @returns {[string, string][]} names and their colours */
  legend() {
    if (this.data.compared) return [["more than in the base", this.difference(1)], ["the same", this.neutral], ["less", this.difference(-1)]];
    return this.swatches.filter(({ name }) => name).map(({ name, hue }) => [name, this.tint(hue, 52)]);
  }
}
