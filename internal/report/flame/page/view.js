// The view is all that the user has chosen. It lives in the URL's fragment, and the page is drawn from it alone,
// so that reload, Back and a link all show the same.

/**
 * @typedef {object} View
 * @property {number} profile
 * @property {number} thread -1 for all
 * @property {string} span "from-to", in bins
 * @property {string} zoom "row.stack": the box in that row that the stack of that index goes through
 * @property {boolean} invert
 * @property {string} search
 * @property {boolean} regex
 * @property {string} color empty for the profile's own choice
 * @property {boolean} table
 * @property {string} sort
 * @property {number} chosen the function whose callers and callees are shown, or -1
 */

const profiles = page.profiles.map((data) => new Profile(data));
const scroller = byId("scroller"), tooltip = byId("tooltip"), cursor = byId("cursor");
const canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
const searchField = /** @type {HTMLInputElement} */ (byId("search"));
const [profileMenu, threadMenu, colorMenu] = ["profile", "thread", "color"].map((id) => /** @type {HTMLSelectElement} */ (byId(id)));

/** @type {View} */
const FIRST_VIEW = {
  profile: profiles[0].stacks.length ? 0 : profiles.length - 1, thread: -1, span: "", zoom: "", invert: page.invert,
  search: "", regex: false, color: "", table: false, sort: "self", chosen: -1,
};

let view = FIRST_VIEW;
/** @type {Stack[]} */
let stacksInSpan;
/** @type {Graph} */
let graph;
/** @type {Strip | undefined} */
let strip;
/** @type {FunctionTable | undefined} made when it is first shown */
let functionTable;
/** @type {Matches | null} */
let matches = null;
/** What stands in the place of the matches' share, while a pattern runs or after it has failed. */
let searchStatus = "";
let patternSearch = new AbortController();
/** @type {Box | undefined} the box under the mouse, or the one that the keys reached */
let current;
/** @type {Box | undefined} the match that was last gone to */
let visited;

/** @returns {Profile} */
const shownProfile = () => profiles[view.profile];

/** @returns {View} what the fragment says, without what this profile does not have */
function viewOfURL() {
  const given = new URLSearchParams(location.hash.slice(1));
  const read = /** @type {View} */ (Object.fromEntries(Object.entries(FIRST_VIEW).map(([key, usual]) => {
    const text = given.get(key);
    return [key, text === null ? usual : typeof usual === "number" ? Number(text) : typeof usual === "boolean" ? text === "true" : text];
  })));
  if (!profiles[read.profile]) read.profile = FIRST_VIEW.profile;
  if (profiles[read.profile].data.threads[read.thread] === undefined) read.thread = -1;
  return read;
}

/** @returns {Span | null} */
function shownSpan() {
  const [from, to] = view.span.split("-").map(Number), bins = shownProfile().data.timeline?.bins ?? 0;
  return from >= 0 && from < to && to <= bins ? [from, to] : null;
}

/** @param {View} of @returns {string} */
function fragment(of) {
  const usual = new Map(Object.entries(FIRST_VIEW));
  return `#${new URLSearchParams(Object.entries(of).filter(([key, value]) => value !== usual.get(key)).map(([key, value]) => [key, String(value)]))}`;
}

/** @param {Partial<View>} changes @param {boolean} amend whether Back skips the view that this one replaces */
function update(changes, amend = false) {
  const next = { ...view, ...changes }, moved = fragment(next) !== fragment(view);
  show(next, false);
  if (moved) history[amend ? "replaceState" : "pushState"](null, "", fragment(next));
}

/** Brings the page to a view, and does again only what has changed. @param {View} next @param {boolean} anew */
function show(next, anew) {
  const last = view;
  /** @param {...keyof View} keys */
  const changed = (...keys) => anew || keys.some((key) => next[key] !== last[key]);
  view = next;
  scroller.hidden = view.table;
  byId("functions").hidden = !view.table;
  if (changed("profile")) showProfile();
  if (changed("profile", "span")) showSpan();
  if (changed("profile", "search", "regex")) search();
  const rebuilt = changed("profile", "thread", "span", "invert");
  if (rebuilt) rebuild();
  showControls();
  if (rebuilt || changed("color", "search", "regex")) recolor();
  if (rebuilt || changed("zoom", "table")) showZoom();
  if (changed("profile", "thread", "search", "regex")) drawStrip();
  draw();
}

function showProfile() {
  const profile = shownProfile(), { data } = profile, colorings = [new Option("By module", "modules")];
  if (data.languages.some(({ name }) => name)) colorings.push(new Option("By language", "languages"));
  if (profile.waits) colorings.unshift(new Option("By activity", "activities"));
  colorMenu.replaceChildren(...colorings);
  colorMenu.hidden = data.compared || colorings.length < 2;
  strip = data.timeline && new Strip(profile, data.timeline, rankThreads(profile.stacks).map(([thread]) => thread));
  byId("strip").hidden = !strip;
  strip?.layOut(selectSpan);
}

/** @param {Span} span */
function selectSpan(span) {
  update({ span: span.join("-") });
}

/** @param {Stack[]} stacks @returns {[thread: number, weight: number][]} those that ran the most first, and then the heaviest */
function rankThreads(stacks) {
  const { threads } = shownProfile().data, weights = threads.map(() => 0), running = threads.map(() => 0);
  for (const { thread, value, activity } of stacks) {
    weights[thread] += Math.max(value, 0);
    running[thread] += activity ? 0 : Math.max(value, 0);
  }
  return [...weights.entries()].sort((a, b) => running[b[0]] - running[a[0]] || b[1] - a[1]);
}

function showSpan() {
  const { threads } = shownProfile().data;
  stacksInSpan = shownProfile().during(shownSpan());
  const ranked = rankThreads(stacksInSpan), total = ranked.reduce((sum, [, weight]) => sum + weight, 0);
  threadMenu.replaceChildren(new Option(`All ${threads.length} threads`, "-1"));
  for (const [thread, weight] of ranked) threadMenu.add(new Option(`${threads[thread]} · ${percent(weight, total, 1)}`, String(thread)));
  threadMenu.hidden = threads.length < 2;
  strip?.showSelection(shownSpan());
}

function rebuild() {
  const profile = shownProfile(), stacks = stacksInSpan;
  const tree = new Tree(profile, view.invert, view.thread < 0 ? stacks : stacks.filter(({ thread }) => thread === view.thread));
  graph = new Graph(scroller, canvas, byId("extent"), tree, chooseColors());
  functionTable = visited = undefined;
  byId("empty").hidden = tree.root.size > 0;
  byId("summary").textContent = byId("summary").title = summary(tree.root);
}

/** @param {Weight} shown @returns {string} */
function summary({ value, base }) {
  const { data, stacks } = shownProfile(), span = shownSpan(), { timeline } = data;
  if (view.thread < 0 && !span) return data.summary;
  let text = amount(value, data) + data.of;
  if (view.thread >= 0) text += ` in ${data.threads[view.thread]}`;
  if (span && timeline) text += ` from ${moment(span[0] * timeline.bin, timeline)} to ${moment(span[1] * timeline.bin, timeline)}`;
  if (!data.compared) return `${text}, ${percent(value, weigh(stacks).value, 1)} of all`;
  return base ? `${text}, ${value < base ? "" : "+"}${percent(value - base, base, 1)} from the base's ${amount(base, data)}` : `${text}, and none in the base`;
}

function search() {
  const profile = shownProfile(), { functions } = profile.data;
  patternSearch.abort();
  visited = undefined;
  matches = view.search && !view.regex ? new Matches(profile, searchText(functions, view.search)) : null;
  searchStatus = view.search && view.regex ? "searching…" : "";
  if (!searchStatus) return;
  const { signal } = (patternSearch = new AbortController());
  searchPattern(functions, view.search, signal).then((found) => {
    if (signal.aborted) return;
    searchStatus = typeof found === "string" ? found : "";
    matches = typeof found === "string" ? null : new Matches(profile, found);
    repaint();
  });
}

function showControls() {
  profileMenu.selectedIndex = view.profile;
  threadMenu.value = String(view.thread);
  colorMenu.selectedIndex = Math.max(0, [...colorMenu.options].findIndex(({ value }) => value === view.color));
  if (searchField.value !== view.search) searchField.value = view.search;
  for (const id of /** @type {const} */ (["invert", "regex", "table"])) byId(id).setAttribute("aria-pressed", String(view[id]));
  byId("reset").toggleAttribute("disabled", fragment({ ...view, ...everything() }) === fragment(view));
}

/** @returns {Partial<View>} what Reset sets */
function everything() {
  return { thread: -1, span: "", zoom: "", invert: page.invert, search: "", chosen: -1 };
}

function showZoom() {
  const [row, stack] = view.zoom.split(".").map(Number);
  graph.focus = graph.tree.follow(shownProfile().stacks[stack], row);
  graph.layOut();
  // What it called is the point, so the box goes near the top.
  scroller.scrollTop = (graph.focus.row - 2) * ROW;
  point(undefined);
}

/** @returns {Colors} */
function chooseColors() {
  const by = colorMenu.value === "languages" || colorMenu.value === "activities" ? colorMenu.value : "modules";
  return new Colors(shownProfile().data, by, document.documentElement.classList.contains("dark"), matches?.functions ?? null);
}

function recolor() {
  graph.colors = chooseColors();
  showLegend();
}

function drawStrip() {
  strip?.draw(graph.colors, matches, view.thread);
}

function repaint() {
  recolor();
  drawStrip();
  draw();
}

function draw() {
  showMatches();
  if (view.table) (functionTable ??= new FunctionTable(graph.tree, update)).show(view, matches);
  else graph.draw();
}

function showLegend() {
  const { colors, tree: { root, profile } } = graph;
  /** @param {string} text @param {string} color */
  const item = (text, color) => {
    const made = element("li", "", text);
    made.style.setProperty("--swatch", color);
    return made;
  };
  byId("legend").replaceChildren(...colors.legend().map(([name, color]) => item(name, color)));
  byId("activities").replaceChildren(...(profile.waits ? root.activities : []).flatMap((weight, i) =>
    weight ? [item(`${page.activities[i]} ${amount(weight, profile.data)} (${percent(weight, root.value, 1)})`, colors.activity(i))] : []));
}

function showMatches() {
  byId("matched").textContent = byId("matched").title = matches ? matchedShare(matches) : searchStatus;
  byId("next").hidden = byId("previous").hidden = !matches?.functions.size || view.table;
}

/** @param {Matches} found @returns {string} in a comparison, of the base's total, as in the boxes */
function matchedShare(found) {
  if (!found.functions.size) return "no match";
  const { focus, tree: { root, profile } } = graph;
  /** @param {Box} box */
  const share = (box) => {
    const { value, base } = found.weightIn(box), whole = box.base || box.value;
    return (profile.data.compared ? `${percent(base, box.base, 2)} → ` : "") + percent(value, whole, 2);
  };
  return focus.row && !view.table ? `${share(focus)} of the zoom, ${share(root)} of all` : `${share(root)} matched`;
}

/**
 * Outlines a box and describes it, at the mouse or else under the box.
 * @param {Box | undefined} box @param {MouseEvent} [mouse]
 */
function point(box, mouse) {
  if (box && box !== current) tooltip.replaceChildren(...describe(graph.tree, box));
  current = box;
  tooltip.hidden = cursor.hidden = !box;
  canvas.style.cursor = box ? "pointer" : "";
  if (!box) return;
  cursor.style.cssText = `left: ${Math.round(box.x)}px; top: ${box.row * ROW}px; width: ${Math.max(box.width - 1, 2)}px; height: ${ROW - 1}px`;
  const outline = cursor.getBoundingClientRect();
  const x = mouse ? mouse.clientX + 14 : outline.left + 8, below = outline.bottom + 10;
  tooltip.style.left = `${Math.max(8, Math.min(x, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : Math.max(0, outline.top - tooltip.offsetHeight - 10)}px`;
}
