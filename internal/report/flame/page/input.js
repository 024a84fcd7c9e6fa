// The controls, the mouse, touch and the keyboard, which all change the view.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
/** Whether Tab led to the control that has the focus. Only then does it keep the keys. */
let tabbed = false;
let touched = false;

/** @param {Box} box */
function zoom(box) {
  update({ zoom: box.row ? `${box.row}.${box.stacks[0].index}` : "" });
}

/** @param {Box | null | undefined} box */
function moveTo(box) {
  if (!box?.size || view.table) return;
  graph.reveal(box);
  point(box);
}

/** @param {Box | null | undefined} box */
function zoomAndMoveTo(box) {
  if (box) zoom(box);
  moveTo(box);
}

/** Goes to another match, and zooms as far as it takes to read its name. @param {1 | -1} direction */
function nextMatch(direction) {
  const READABLE = 60, box = matches?.step(graph.tree, visited ?? graph.tree.root, direction);
  if (!box || view.table) return;
  let outer = box;
  while (outer.parent && (box.size / outer.parent.size) * canvas.clientWidth >= READABLE) outer = outer.parent;
  if (!graph.rows[box.row]?.includes(box) || box.width < READABLE) zoom(outer);
  visited = box;
  moveTo(box);
}

/** @param {HTMLSelectElement} menu */
function chooseNext(menu) {
  if (menu.hidden) return;
  menu.selectedIndex = (menu.selectedIndex + 1) % menu.length;
  menu.dispatchEvent(new Event("change"));
}

/** @param {boolean} [dark] the other theme if not given */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  repaint();
}

/** @param {string} key */
function arrow(key) {
  moveTo(current ? graph.neighbour(current, key) : graph.focus);
}

function giveKeysBack() {
  (view.table ? byId("functions") : scroller).focus({ preventScroll: true });
}

/** What each button does. */
const actions = {
  invert: () => update({ invert: !view.invert, zoom: "", table: false }),
  table: () => update({ table: !view.table }),
  regex: () => update({ regex: !view.regex }),
  reset: () => update(everything()),
  next: () => nextMatch(1),
  previous: () => nextMatch(-1),
  theme: () => setTheme(),
};

/** @type {Record<string, (key: string) => void>} */
const keys = {
  ArrowUp: arrow, ArrowDown: arrow, ArrowLeft: arrow, ArrowRight: arrow,
  Enter: () => zoomAndMoveTo(current),
  Backspace: () => zoomAndMoveTo(graph.focus.parent),
  Escape: () => {
    actions.reset();
    giveKeysBack();
  },
  "/": () => {
    searchField.focus();
    searchField.select();
  },
  i: actions.invert, f: actions.table, r: actions.regex, n: actions.next, p: actions.previous, d: actions.theme,
  c: () => chooseNext(colorMenu),
  t: () => chooseNext(threadMenu),
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target } = event;
  const key = (event.ctrlKey || event.metaKey) && event.key === "f" ? "/" : event.key.length === 1 ? event.key.toLowerCase() : event.key;
  tabbed ||= key === "Tab";
  if (target === searchField) {
    if (event.isComposing) return;
    if (key === "Escape") update({ search: "" });
    if (key === "Escape" || key === "Enter") giveKeysBack();
    return;
  }
  const forBrowser = key !== "/" && (event.ctrlKey || event.metaKey || event.altKey);
  const forControl = tabbed && (target instanceof HTMLSelectElement ? key !== "Escape" && key !== "/" : target instanceof HTMLButtonElement && key === "Enter");
  if (forBrowser || forControl || !keys[key] || (view.table && keys[key] === arrow)) return;
  event.preventDefault();
  keys[key](key);
}

/** With no hover on a touch screen, the first tap describes a box and the second zooms. @param {MouseEvent} event */
function onGraphClick(event) {
  const box = graph.boxAt(event.offsetX, event.offsetY);
  if (touched && box !== current) point(box, event);
  else if (box) zoom(box);
}

/** A drag selects a span. A click picks a thread by its name, and elsewhere drops the span. @param {PointerEvent} down */
function onStripPress(down) {
  const shown = strip, track = byId("activity"), SLIP = 4;
  if (!shown || down.button !== 0) return;
  /** @param {PointerEvent} event @returns {Span | null} */
  const dragged = (event) => {
    const [from, to] = [pressedAt, event.offsetX].map((x) => shown.boundaryAt(x)).sort((a, b) => a - b);
    return Math.abs(event.offsetX - pressedAt) > SLIP && from < to ? [from, to] : null;
  };
  /** @param {Span | null} span */
  const end = (span) => {
    track.onpointermove = track.onpointerup = track.onpointercancel = null;
    shown.showSelection(span);
  };
  const pressedAt = down.offsetX, thread = shown.threadAt(down.offsetY);
  track.setPointerCapture(down.pointerId);
  track.onpointermove = (event) => shown.showSelection(dragged(event));
  track.onpointercancel = () => end(shownSpan());
  track.onpointerup = (event) => {
    const span = dragged(event);
    if (span) selectSpan(span);
    else update(pressedAt < shown.left ? { thread: thread === view.thread ? -1 : thread } : { span: "" });
    end(shownSpan());
  };
}

/** @param {HTMLSelectElement} menu @param {() => Partial<View>} chosen */
function onChoice(menu, chosen) {
  menu.onchange = () => {
    update(chosen());
    if (!tabbed) giveKeysBack();
  };
}

for (const [id, action] of Object.entries(actions)) {
  byId(id).onclick = () => {
    action();
    if (id === "regex" && !tabbed) searchField.focus();
    else if (!tabbed) giveKeysBack();
  };
}
onChoice(profileMenu, () => ({ ...everything(), profile: profileMenu.selectedIndex }));
onChoice(threadMenu, () => ({ thread: Number(threadMenu.value) }));
onChoice(colorMenu, () => ({ color: colorMenu.selectedIndex ? colorMenu.value : "" }));
searchField.oninput = () => update({ search: searchField.value }, view.search !== "" && searchField.value !== "");
canvas.onpointermove = (/** @type {PointerEvent} */ event) => event.pointerType === "touch" || point(graph.boxAt(event.offsetX, event.offsetY), event);
canvas.onpointerleave = (/** @type {PointerEvent} */ event) => event.pointerType === "touch" || point(undefined);
canvas.onclick = onGraphClick;
scroller.onwheel = scroller.ontouchmove = () => point(undefined);
scroller.onscroll = () => graph.draw();
byId("activity").onpointerdown = onStripPress;
byId("tracks").onscroll = drawStrip;
prefersDark.onchange = () => setTheme(prefersDark.matches);
document.onkeydown = onKey;
document.onpointerdown = (event) => {
  tabbed = false;
  touched = event.pointerType === "touch";
};
window.onpopstate = () => show(viewOfURL(), false);
// A browser may put its own memory of the controls back after the script has run.
window.onpageshow = () => setTimeout(showControls);

document.documentElement.classList.toggle("dark", prefersDark.matches);
for (const note of page.notes) byId("notes").append(element("li", "", note));
profileMenu.hidden = profiles.length < 2;
show(viewOfURL(), true);
giveKeysBack();
window.onresize = () => {
  strip?.layOut(selectSpan);
  drawStrip();
};
new ResizeObserver(() => {
  graph.layOut();
  graph.draw();
  point(graph.rows[current?.row ?? -1]?.find((box) => box === current));
}).observe(canvas);
