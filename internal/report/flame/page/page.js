// The controls, the mouse and the keyboard.

/** @param {string} id @returns {HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {PageData} */
const page = JSON.parse(byId("data").textContent ?? "");
const profiles = page.profiles.map((data) => new Profile(data));
const scroller = byId("scroller"), tooltip = byId("tooltip"), cursor = byId("cursor");
const canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
const searchField = /** @type {HTMLInputElement} */ (byId("search"));
const [profileMenu, threadMenu, colorMenu] = ["profile", "thread", "color"].map((id) => /** @type {HTMLSelectElement} */ (byId(id)));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

let inverted = page.invert;
/** @type {Graph} */
let graph;
/** @type {Box | undefined} the box under the mouse, or the one that the keys reached */
let current;

/** @returns {Profile} */
const shownProfile = () => profiles[profileMenu.selectedIndex];

function showProfile() {
  const { data, stacks } = shownProfile();
  const weights = data.threads.map(() => 0);
  for (const { thread, value } of stacks) weights[thread] += Math.max(value, 0);
  const total = weights.reduce((a, b) => a + b, 0);
  threadMenu.replaceChildren(new Option(`All ${data.threads.length} threads`, "-1"));
  for (const i of [...weights.keys()].sort((a, b) => weights[b] - weights[a])) {
    threadMenu.add(new Option(`${data.threads[i]} · ${percent(weights[i], total, 1)}`, String(i)));
  }
  threadMenu.hidden = data.threads.length < 2;
  colorMenu.hidden = data.compared || !data.languages.some(({ name }) => name);
  byId("summary").textContent = data.summary;
  rebuild();
}

function rebuild() {
  const tree = new Tree(shownProfile(), inverted, Number(threadMenu.value));
  graph = new Graph(scroller, canvas, byId("extent"), tree, chooseColors());
  byId("invert").setAttribute("aria-pressed", String(inverted));
  byId("empty").hidden = tree.root.size > 0;
  scroller.scrollTop = 0;
  zoom(tree.root);
}

/** @returns {Colors} */
function chooseColors() {
  const profile = shownProfile(), query = searchField.value;
  const colors = new Colors(profile.data, colorMenu.value === "languages" ? "languages" : "modules",
    document.documentElement.classList.contains("dark"), query ? profile.search(query) : null);
  byId("legend").replaceChildren(...colors.legend().map(([name, color]) => {
    const item = element("li", "", name);
    item.style.setProperty("--swatch", color);
    return item;
  }));
  return colors;
}

function recolor() {
  graph.colors = chooseColors();
  showMatches();
  graph.draw();
}

function showMatches() {
  const { colors: { matches }, tree: { profile, root } } = graph;
  const weight = matches ? profile.weightThrough(root.stacks, matches) : 0;
  byId("matched").textContent = !matches ? "" : matches.size ? `${percent(weight, root.value, 2)} matched` : "no match";
}

/** @param {Box} box */
function zoom(box) {
  graph.focus = box;
  graph.layOut();
  graph.reveal(box);
  graph.draw();
  byId("reset").toggleAttribute("disabled", box.row === 0);
  showMatches();
  point(undefined);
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

/** @param {Box | null | undefined} box */
function moveTo(box) {
  if (!box?.size) return;
  graph.reveal(box);
  point(box);
}

/** @param {Box | null | undefined} box */
function zoomAndMoveTo(box) {
  if (box) zoom(box);
  moveTo(box);
}

/** @param {HTMLSelectElement} menu */
function chooseNext(menu) {
  menu.selectedIndex = (menu.selectedIndex + 1) % menu.length;
  menu.dispatchEvent(new Event("change"));
}

function invert() {
  inverted = !inverted;
  rebuild();
}

/** @param {boolean} [dark] the other theme if not given */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  recolor();
}

function clearSearch() {
  searchField.value = "";
  recolor();
}

/** @param {string} key */
function arrow(key) {
  moveTo(current ? graph.neighbour(current, key) : graph.focus);
}

/** @type {Record<string, (key: string) => void>} */
const keys = {
  ArrowUp: arrow, ArrowDown: arrow, ArrowLeft: arrow, ArrowRight: arrow,
  Enter: () => zoomAndMoveTo(current),
  Backspace: () => zoomAndMoveTo(graph.focus.parent),
  Escape: () => (graph.focus.row ? zoom(graph.tree.root) : clearSearch()),
  "/": () => { searchField.focus(); searchField.select(); },
  i: invert,
  c: () => chooseNext(colorMenu),
  t: () => chooseNext(threadMenu),
  d: () => setTheme(),
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target } = event;
  const key = (event.ctrlKey || event.metaKey) && event.key === "f" ? "/" : event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (target === searchField) {
    if (key === "Escape") clearSearch();
    if (key === "Escape" || key === "Enter") scroller.focus();
    return;
  }
  const browsers = key !== "/" && (event.ctrlKey || event.metaKey || event.altKey);
  const controls = target instanceof HTMLSelectElement || (target instanceof HTMLButtonElement && key === "Enter");
  if (browsers || controls || !keys[key]) return;
  event.preventDefault();
  keys[key](key);
}

canvas.onmousemove = (/** @type {MouseEvent} */ event) => point(graph.boxAt(event.offsetX, event.offsetY), event);
canvas.onmouseleave = scroller.onwheel = () => point(undefined);
canvas.onclick = (/** @type {MouseEvent} */ event) => zoom(graph.boxAt(event.offsetX, event.offsetY) ?? graph.focus);
scroller.onscroll = () => graph.draw();
searchField.oninput = colorMenu.onchange = recolor;
profileMenu.onchange = showProfile;
threadMenu.onchange = rebuild;
byId("invert").onclick = invert;
byId("reset").onclick = () => zoom(graph.tree.root);
byId("theme").onclick = () => setTheme();
prefersDark.onchange = () => setTheme(prefersDark.matches);
document.onkeydown = onKey;

document.documentElement.classList.toggle("dark", prefersDark.matches);
byId("notes").append(...page.notes.map((note) => element("li", "", note)));
profileMenu.hidden = profiles.length < 2;
if (profiles[0].stacks.length === 0) profileMenu.selectedIndex = profiles.length - 1;
showProfile();
scroller.focus();
new ResizeObserver(() => {
  graph.layOut();
  graph.draw();
  point(undefined);
}).observe(canvas);
