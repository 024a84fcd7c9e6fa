// The profile, and the tree that its stacks merge into.

/**
 * @typedef {{name: string, hue: number}} Swatch
 * @typedef {{name: string, full?: string, brief: string, origin: string, group: string, lang: string,
 *   kind: number, inlined?: boolean, shade: number}} Func
 *
 * @typedef {object} ProfileData
 * @property {string} summary
 * @property {string} metric
 * @property {string} unit
 * @property {boolean} compared whether a stack may be the base profile's, with a negative value
 * @property {Swatch[]} modules
 * @property {Swatch[]} languages
 * @property {Func[]} functions
 * @property {string[]} threads
 * @property {string[]} files
 * @property {number[]} sites three numbers each: function, file, line
 * @property {number[]} stacks each: thread, value, how many sites it shares with the last, how many follow, those sites
 *
 * @typedef {{invert: boolean, notes: string[], profiles: ProfileData[]}} PageData
 * @typedef {{thread: number, value: number, start: number, length: number, leaf: number}} Stack
 *   start is an index into Profile.frames, and leaf is the depth of its innermost function
 */

/** The values of Func.kind. */
const CODE = 0, OWNER = 1, STATE = 2;

/** @type {Func} */
const EVERYTHING = { name: "all", brief: "all", origin: "", group: "", lang: "", kind: OWNER, shade: 0 };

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
      const leaf = length - (this.functionAt(this.frames[start + length - 1]).kind === STATE ? 2 : 1);
      this.stacks.push({ thread: packed[i], value: packed[i + 1], start, length, leaf });
      previous = start;
      start += length;
    }
    /** How many frames at the root of every stack name its process and thread. */
    this.owners = 0;
    while (this.owners < size && this.functionAt(this.frames[this.owners]).kind === OWNER) this.owners++;
  }

  /** @param {number} site @returns {Func} */
  functionAt(site) {
    return this.data.functions[this.data.sites[3 * site]];
  }

  /** @param {number} site @returns {string} "file:line", or "" */
  placeOf(site) {
    const file = this.data.files[this.data.sites[3 * site + 1]], line = this.data.sites[3 * site + 2];
    return file && line ? `${file}:${line}` : file;
  }

  /**
   * Finds the functions whose name or module holds the query, as text or as a regular expression.
   * @param {string} query
   * @returns {Set<Func>}
   */
  search(query) {
    const lower = query.toLowerCase();
    /** @type {RegExp | undefined} */
    let pattern;
    try {
      pattern = new RegExp(query, "i");
    } catch {
      // Half-typed, or a name such as "operator(": plain text will do.
    }
    /** @param {string} text */
    const matches = (text) => text !== "" && (text.toLowerCase().includes(lower) || pattern?.test(text));
    return new Set(this.data.functions.filter((f) => matches(f.name) || matches(f.origin)));
  }

  /**
   * Adds up the stacks that hold any of these functions, each stack once.
   * @param {Stack[]} stacks @param {Set<Func>} functions
   * @returns {number}
   */
  weightThrough(stacks, functions) {
    const hit = new Uint8Array(this.data.sites.length / 3).map((_, site) => Number(functions.has(this.functionAt(site))));
    let sum = 0;
    for (const { start, length, value } of stacks) {
      let i = start;
      while (i < start + length && !hit[this.frames[i]]) i++;
      if (i < start + length && value > 0) sum += value;
    }
    return sum;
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
    // Where it was last laid out, in pixels.
    this.x = 0;
    this.width = 0;
  }

  /** @param {Stack} stack */
  add(stack) {
    this.stacks.push(stack);
    if (stack.value > 0) this.value += stack.value;
    else this.base -= stack.value;
  }

  /** In a comparison both sides count, so that what has vanished still shows. */
  get size() {
    return this.value + this.base;
  }
}

/** A tree grows only where it is looked at, so its cost follows the screen and not the profile. */
class Tree {
  /** @param {Profile} profile @param {boolean} inverted @param {number} thread -1 for all */
  constructor(profile, inverted, thread) {
    this.profile = profile;
    this.inverted = inverted;
    this.root = new Box(EVERYTHING, null);
    for (const stack of profile.stacks) if (thread < 0 || stack.thread === thread) this.root.add(stack);
  }

  /** @param {Stack} stack @param {number} row @returns {number} the place in the stack of the frame drawn in that row */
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
   * @returns {{self: number, places: [string, number][]}} the weight of the stacks that end in it, and its source lines, heaviest first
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
    const places = sites.map((site) => [this.profile.placeOf(site), weights[site]]);
    return { self, places: places.filter(([place]) => place).sort((a, b) => b[1] - a[1]) };
  }
}
