// The profile, and the tree that its stacks merge into.

/**
 * @typedef {{name: string, hue: number}} Swatch
 * @typedef {{name: string, full?: string, headline?: string, brief: string, origin: string, group: string, lang: string,
 *   kind: number, activity?: number, inlined?: boolean, shade: number}} Func
 *
 * @typedef {object} Timeline
 * @property {number} start in milliseconds since 1970, or 0
 * @property {number} bin its length in nanoseconds
 * @property {number} bins
 * @property {number[]} runs four numbers each: a stack, its first bin, how many bins, the weight that is spread over them
 * @property {{from: number, to: number, text: string}[]} incidents in nanoseconds since the start
 *
 * @typedef {object} ProfileData
 * @property {string} summary
 * @property {string} metric
 * @property {string} unit
 * @property {number} parts how many values make one sample
 * @property {number} period the nanoseconds that a sample stands for, or 0
 * @property {string} of what follows an amount: " of CPU time"
 * @property {boolean} compared whether a stack may be the base profile's, with a negative value
 * @property {Swatch[]} modules
 * @property {Swatch[]} languages
 * @property {Func[]} functions
 * @property {string[]} threads
 * @property {string[]} files
 * @property {number[]} sites three numbers each: function, file, line
 * @property {number[]} stacks each: thread, value, how many sites it shares with the last, how many follow, those sites
 * @property {Timeline} [timeline]
 *
 * @typedef {{invert: boolean, notes: string[], activities: string[], profiles: ProfileData[]}} PageData
 * @typedef {{index: number, thread: number, value: number, start: number, length: number, leaf: number, activity: number}} Stack
 *   start is an index into Profile.frames, and leaf is the depth of its innermost function
 * @typedef {[from: number, to: number]} Span of bins, without the last
 * @typedef {{value: number, base: number}} Weight
 */

/** @param {string} id @returns {HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {PageData} */
const page = JSON.parse(byId("data").textContent ?? "");

/** The values of Func.kind. */
const CODE = 0, OWNER = 1, STATE = 2;

/** @type {Func} */
const EVERYTHING = { name: "all", brief: "all", origin: "", group: "", lang: "", kind: OWNER, shade: 0 };

/** @param {Weight} weight @param {number} value negative for the base's */
function addTo(weight, value) {
  if (value > 0) weight.value += value;
  else weight.base -= value;
}

/** @param {Stack[]} stacks @returns {Weight} */
function weigh(stacks) {
  const weight = { value: 0, base: 0 };
  for (const { value } of stacks) addTo(weight, value);
  return weight;
}

/** @param {Stack[]} stacks @returns {number[]} their weight in each activity */
function activitiesOf(stacks) {
  const weights = page.activities.map(() => 0);
  for (const { activity, value } of stacks) weights[activity] += Math.max(value, 0);
  return weights;
}

class Profile {
  /** @param {ProfileData} data */
  constructor(data) {
    this.data = data;
    /** @type {Stack[]} */
    this.stacks = [];
    const packed = data.stacks;
    let size = 0;
    for (let i = 0; i < packed.length; i += 4 + packed[i + 3]) size += packed[i + 2] + packed[i + 3];
    /** The sites of all stacks, outermost first. */
    this.frames = new Int32Array(size);
    for (let i = 0, previous = 0, start = 0; i < packed.length; i += 4 + packed[i + 3]) {
      const shared = packed[i + 2], length = shared + packed[i + 3];
      this.frames.copyWithin(start, previous, previous + shared);
      for (let k = shared; k < length; k++) this.frames[start + k] = packed[i + 4 + k - shared];
      const { kind, activity = 0 } = this.functionAt(this.frames[start + length - 1]);
      const leaf = length - (kind === STATE ? 2 : 1);
      this.stacks.push({ index: this.stacks.length, thread: packed[i], value: packed[i + 1], start, length, leaf, activity });
      previous = start;
      start += length;
    }
    /** How many frames at the root of every stack name its process and thread. */
    this.owners = 0;
    while (this.owners < size && this.functionAt(this.frames[this.owners]).kind === OWNER) this.owners++;
    this.waits = !data.compared && this.stacks.some(({ activity }) => activity > 0);
  }

  /** @param {number} site @returns {Func} */
  functionAt(site) {
    return this.data.functions[this.data.sites[3 * site]];
  }

  /** @param {number} site @returns {string} "file:line", or "" */
  sourceOf(site) {
    const file = this.data.files[this.data.sites[3 * site + 1]], line = this.data.sites[3 * site + 2];
    return file && line ? `${file}:${line}` : file;
  }

  /** @param {Span | null} span @returns {Stack[]} the stacks that were seen in it, with the weights that they had there */
  during(span) {
    if (!span || !this.data.timeline) return this.stacks;
    const { runs } = this.data.timeline, weights = new Float64Array(this.stacks.length);
    for (let i = 0; i < runs.length; i += 4) {
      const overlap = Math.min(runs[i + 1] + runs[i + 2], span[1]) - Math.max(runs[i + 1], span[0]);
      if (overlap > 0) weights[runs[i]] += (runs[i + 3] * overlap) / runs[i + 2];
    }
    return this.stacks.filter(({ index }) => weights[index] > 0).map((stack) => ({ ...stack, value: weights[stack.index] }));
  }
}

/** A function under one chain of callers. */
class Box {
  /** @param {Func} func @param {Box | null} parent */
  constructor(func, parent) {
    this.func = func;
    this.parent = parent;
    /** @type {number} */
    this.row = parent ? parent.row + 1 : 0;
    /** @type {Stack[]} */
    this.stacks = [];
    this.value = 0;
    this.base = 0;
    /** @type {Box[] | null} */
    this.children = null;
    /** @type {number[] | null} */
    this.division = null;
    // Where it was last laid out, in pixels.
    this.x = 0;
    this.width = 0;
  }

  /** @param {Stack} stack */
  add(stack) {
    this.stacks.push(stack);
    addTo(this, stack.value);
  }

  /** @returns {number[]} its weight in each activity */
  get activities() {
    return (this.division ??= activitiesOf(this.stacks));
  }

  /** In a comparison both sides count, so that what has vanished still shows. */
  get size() {
    return this.value + this.base;
  }
}

/** A tree grows only where it is looked at, so its cost follows the screen and not the profile. */
class Tree {
  /** @param {Profile} profile @param {boolean} inverted @param {Stack[]} stacks */
  constructor(profile, inverted, stacks) {
    this.profile = profile;
    this.inverted = inverted;
    this.root = new Box(EVERYTHING, null);
    for (const stack of stacks) this.root.add(stack);
  }

  /** What percentages are of. */
  get whole() {
    return this.root.base || this.root.value;
  }

  /** @param {Stack | undefined} stack @param {number} row @returns {Box} the box that the stack leads to, or the last on the way that this tree has */
  follow(stack, row) {
    let box = this.root;
    while (stack && box.row < Math.min(row, stack.length)) {
      const func = this.profile.functionAt(this.siteOf(stack, box.row + 1));
      const next = this.childrenOf(box).find((child) => child.func === func);
      if (!next) break;
      box = next;
    }
    return box;
  }

  /** @param {Stack} stack @param {number} row @returns {number} the index in the stack of the frame drawn in that row */
  depthOf(stack, row) {
    const owners = this.profile.owners;
    return this.inverted && row > owners ? stack.length - row + owners : row - 1;
  }

  /** @param {Stack} stack @param {number} row @returns {number} */
  siteOf(stack, row) {
    return this.profile.frames[stack.start + this.depthOf(stack, row)];
  }

  /** @param {Box} box @returns {Box[]} the widest first */
  childrenOf(box) {
    if (box.children) return box.children;
    /** @type {Map<Func, Box>} */
    const found = new Map();
    /** @type {Box | undefined} */
    let child;
    for (const stack of box.stacks) {
      if (stack.length <= box.row) continue;
      const func = this.profile.functionAt(this.siteOf(stack, box.row + 1));
      if (child?.func !== func) child = found.get(func);
      if (!child) found.set(func, (child = new Box(func, box)));
      child.add(stack);
    }
    box.children = [...found.values()].sort((a, b) => b.size - a.size || (a.func.name < b.func.name ? -1 : 1));
    return box.children;
  }

  /**
   * @param {Box} box
   * @returns {{self: number, lines: [string, number][]}} the weight of the stacks that end in it, and its source lines, heaviest first
   */
  inspect(box) {
    const weights = new Float64Array(this.profile.data.sites.length / 3);
    /** @type {number[]} */
    const sites = [];
    let self = 0;
    for (const stack of box.row ? box.stacks : []) {
      if (stack.value < 0) continue;
      const site = this.siteOf(stack, box.row);
      if (!weights[site]) sites.push(site);
      weights[site] += stack.value;
      if (this.depthOf(stack, box.row) === stack.leaf) self += stack.value;
    }
    /** @type {[string, number][]} */
    const lines = sites.map((site) => [this.profile.sourceOf(site), weights[site]]);
    return { self, lines: lines.filter(([line]) => line).sort((a, b) => b[1] - a[1]) };
  }
}
