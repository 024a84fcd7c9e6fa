// Finding functions by name, and their boxes.

/** How long a pattern may take, in milliseconds. */
const PATIENCE = 1500;

/** @param {Func[]} functions @param {string} query @returns {Set<Func>} those whose name or module holds it */
function searchText(functions, query) {
  const lower = query.toLowerCase();
  return new Set(functions.filter(({ name, origin }) => name.toLowerCase().includes(lower) || origin.toLowerCase().includes(lower)));
}

/** The program of the worker that matches a pattern. It says when it starts, and then which functions match. */
function matchInWorker() {
  onmessage = (/** @type {MessageEvent<{pattern: RegExp, texts: string[][]}>} */ { data: { pattern, texts } }) => {
    postMessage(null);
    postMessage(texts.map((own) => own.some((text) => text !== "" && pattern.test(text))));
  };
}

const workerURL = URL.createObjectURL(new Blob([`(${matchInWorker})()`], { type: "text/javascript" }));

/**
 * A regular expression can backtrack for ever, and only a worker can be stopped.
 * @param {Func[]} functions @param {string} query @param {AbortSignal} outdated after which the promise stays pending
 * @returns {Promise<Set<Func> | string>} the functions that match, or why that is not known
 */
function searchPattern(functions, query, outdated) {
  /** @type {RegExp} */
  let pattern;
  try {
    pattern = new RegExp(query, "i");
  } catch {
    return Promise.resolve("invalid pattern");
  }
  return new Promise((resolve) => {
    const worker = new Worker(workerURL);
    let timer = 0;
    const stop = () => {
      clearTimeout(timer);
      worker.terminate();
    };
    /** @param {Set<Func> | string} result */
    const finish = (result) => {
      stop();
      resolve(result);
    };
    outdated.onabort = stop;
    worker.onerror = () => finish("patterns are blocked here");
    worker.onmessage = (/** @type {MessageEvent<boolean[] | null>} */ { data }) => {
      if (data) finish(new Set(functions.filter((_, i) => data[i])));
      else timer = setTimeout(finish, PATIENCE, "pattern too slow");
    };
    worker.postMessage({ pattern, texts: functions.map(({ name, origin }) => [name, origin]) });
  });
}

/** Where in a profile some functions are. */
class Matches {
  /** @param {Profile} profile @param {Set<Func>} functions */
  constructor(profile, functions) {
    this.functions = functions;
    this.sites = new Uint8Array(profile.data.sites.length / 3).map((_, site) => Number(functions.has(profile.functionAt(site))));
    /** Which stacks hold a match, by index. */
    this.stacks = new Uint8Array(profile.stacks.length);
    const { frames } = profile, { sites, stacks } = this;
    for (const { index, start, length } of profile.stacks) {
      let i = start;
      while (i < start + length && !sites[frames[i]]) i++;
      if (i < start + length) stacks[index] = 1;
    }
  }

  /** @param {Box} box @returns {Weight} of its stacks that hold a match, each counted once */
  weightIn(box) {
    const weight = { value: 0, base: 0 };
    for (const stack of box.stacks) if (this.stacks[stack.index]) addTo(weight, stack.value);
    return weight;
  }

  /** @param {Tree} tree @param {Box} box @returns {Box[]} its children that match, or have a match under them */
  leads(tree, box) {
    /** @param {Stack} stack */
    const matchesBelow = (stack) => {
      for (let row = box.row + 1; this.stacks[stack.index] && row <= stack.length; row++) if (this.sites[tree.siteOf(stack, row)]) return true;
      return false;
    };
    return tree.childrenOf(box).filter((child) => child.stacks.some(matchesBelow));
  }

  /**
   * Goes to the next or the previous match, depth first, and round at the end. It builds only the boxes on the way.
   * @param {Tree} tree @param {Box} from the root or a match @param {1 | -1} direction
   * @returns {Box | undefined}
   */
  step(tree, from, direction) {
    if (!this.leads(tree, tree.root).length) return undefined;
    let box = from;
    do box = direction > 0 ? this.after(tree, box) : this.before(tree, box);
    while (!this.functions.has(box.func));
    return box;
  }

  /** @param {Tree} tree @param {Box} box @returns {Box} */
  after(tree, box) {
    let next = this.leads(tree, box)[0];
    for (; !next && box.parent; box = box.parent) {
      const siblings = this.leads(tree, box.parent);
      next = siblings[siblings.indexOf(box) + 1];
    }
    return next ?? tree.root;
  }

  /** @param {Tree} tree @param {Box} box @returns {Box} */
  before(tree, box) {
    if (box.parent) {
      const siblings = this.leads(tree, box.parent), at = siblings.indexOf(box);
      if (at < 1) return box.parent;
      box = siblings[at - 1];
    }
    for (let below = this.leads(tree, box); below.length; below = this.leads(tree, box)) box = below[below.length - 1];
    return box;
  }
}
