// The boxes on the canvas: where they go, and drawing those in view.

const ROW = 22, THINNEST = 1;

/** @typedef {{x: number, width: number, box: Box}} Crumbs the children of a box that are too thin to draw, together */

class Graph {
  /** @param {HTMLElement} scroller @param {HTMLCanvasElement} canvas @param {HTMLElement} extent @param {Tree} tree @param {Colors} colors */
  constructor(scroller, canvas, extent, tree, colors) {
    this.scroller = scroller;
    this.canvas = canvas;
    this.extent = extent;
    this.tree = tree;
    this.colors = colors;
    /** The box that is zoomed to the full width. */
    this.focus = tree.root;
    /** @type {Box[][]} each row from left to right */
    this.rows = [];
    /** @type {Crumbs[][]} */
    this.crumbs = [];
  }

  layOut() {
    const width = this.canvas.clientWidth, scale = width / this.focus.size;
    this.rows = [];
    this.crumbs = [];
    for (let /** @type {Box | null} */ box = this.focus; box && box.size; box = box.parent) {
      box.x = 0;
      box.width = width;
      this.rows.push([box]);
      this.crumbs.push([]);
    }
    this.rows.reverse();
    for (let row = this.focus.row; this.rows[row]?.length; row++) {
      /** @type {Box[]} */
      const boxes = [];
      /** @type {Crumbs[]} */
      const crumbs = [];
      for (const parent of this.rows[row]) {
        let x = parent.x, rest = 0;
        for (const box of this.tree.childrenOf(parent)) {
          box.x = x;
          box.width = box.size * scale;
          if (box.width < THINNEST) {
            rest += box.width;
            continue;
          }
          boxes.push(box);
          x += box.width;
        }
        if (rest >= THINNEST) crumbs.push({ x, width: rest, box: parent });
      }
      this.rows.push(boxes);
      this.crumbs.push(crumbs);
    }
    this.extent.style.height = `${this.rows.length * ROW}px`;
  }

  draw() {
    const { canvas, colors } = this, ratio = devicePixelRatio, top = this.scroller.scrollTop;
    canvas.width = Math.round(canvas.clientWidth * ratio);
    canvas.height = Math.round(canvas.clientHeight * ratio);
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const style = getComputedStyle(canvas);
    pen.scale(ratio, ratio);
    pen.font = `${style.fontSize} ${style.fontFamily}`;
    pen.textBaseline = "middle";
    const glyph = pen.measureText("0").width;
    const last = Math.min(this.rows.length, (top + canvas.clientHeight) / ROW);
    for (let row = Math.floor(top / ROW); row < last; row++) {
      const y = Math.round(row * ROW - top);
      pen.globalAlpha = 1;
      pen.fillStyle = colors.neutral;
      for (const { x, width } of this.crumbs[row]) pen.fillRect(x, y, Math.max(width - 1, 0.5), 5);
      for (const box of this.rows[row]) {
        const faded = colors.faded(box) || row < this.focus.row;
        pen.globalAlpha = faded ? 0.3 : 1;
        pen.fillStyle = colors.fill(box);
        this.drawShape(pen, box, y);
        pen.globalAlpha = faded ? 0.7 : 1;
        pen.fillStyle = colors.ink(box, faded);
        this.drawLabel(pen, box, y, glyph);
      }
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} y */
  drawShape(pen, box, y) {
    // Whole pixels keep the edges sharp.
    const left = Math.round(box.x), width = Math.max(Math.round(box.x + box.width) - left - 1, 0.7);
    if (width < 8) return pen.fillRect(left, y, width, ROW - 1);
    pen.beginPath();
    pen.roundRect(left, y, width, ROW - 1, 3);
    pen.fill();
  }

  /** @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} y @param {number} glyph a letter's width */
  drawLabel(pen, box, y, glyph) {
    const room = Math.floor((box.width - 10) / glyph), { name, brief } = box.func, { root } = this.tree;
    if (room < 3) return;
    pen.fillText(name.length <= room ? name : shorten(brief, room), box.x + 5, y + ROW / 2, box.width - 8);
    const share = (root.base && box.value > box.base ? "+" : "") + percent(box.value - box.base, root.base || root.value, 1);
    if (room > name.length + share.length + 2) {
      pen.globalAlpha *= 0.62;
      pen.fillText(share, box.x + box.width - 7 - share.length * glyph, y + ROW / 2);
    }
  }

  /** @param {number} x @param {number} y within the canvas @returns {Box | undefined} */
  boxAt(x, y) {
    return this.rows[Math.floor((y + this.scroller.scrollTop) / ROW)]?.find((box) => x >= box.x && x < box.x + box.width);
  }

  /** @param {Box} box @param {string} key an arrow key's name @returns {Box | null | undefined} */
  neighbour(box, key) {
    if (key === "ArrowUp") return box.parent;
    if (key === "ArrowDown") return this.rows[box.row + 1].find((below) => below.parent === box);
    const row = this.rows[box.row];
    return row[row.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)];
  }

  /** Scrolls as little as brings a box into view. @param {Box} box */
  reveal(box) {
    const { scroller } = this, y = box.row * ROW;
    scroller.scrollTop = Math.min(y, Math.max(scroller.scrollTop, y + 2 * ROW - scroller.clientHeight));
  }
}

/** @param {string} text @param {number} room in letters @returns {string} */
function shorten(text, room) {
  return text.length <= room ? text : `${text.slice(0, room - 1)}…`;
}

/** @param {number} part @param {number} whole @param {number} decimals @returns {string} */
function percent(part, whole, decimals) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(decimals)}%`;
}
