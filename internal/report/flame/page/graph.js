// The boxes on the canvas: where they go, and drawing those in view.

const ROW = 22, THINNEST = 1;

/** @typedef {{x: number, width: number, box: Box}} Remainder the children of a box that are too thin to draw, together */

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
    /** @type {Remainder[][]} */
    this.remainders = [];
  }

  layOut() {
    const width = this.canvas.clientWidth, scale = width / this.focus.size;
    this.rows = [];
    this.remainders = [];
    for (let /** @type {Box | null} */ box = this.focus; box && box.size; box = box.parent) {
      box.x = 0;
      box.width = width;
      this.rows.push([box]);
      this.remainders.push([]);
    }
    this.rows.reverse();
    for (let row = this.focus.row; this.rows[row]?.length; row++) {
      /** @type {Box[]} */
      const boxes = [];
      /** @type {Remainder[]} */
      const remainders = [];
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
        if (rest >= THINNEST) remainders.push({ x, width: rest, box: parent });
      }
      this.rows.push(boxes);
      this.remainders.push(remainders);
    }
    this.extent.style.height = `${this.rows.length * ROW}px`;
  }

  draw() {
    const { canvas, colors } = this, top = this.scroller.scrollTop, pen = blankPen(canvas);
    const glyph = pen.measureText("0").width;
    const last = Math.min(this.rows.length, (top + canvas.clientHeight) / ROW);
    for (let row = Math.floor(top / ROW); row < last; row++) {
      const y = Math.round(row * ROW - top);
      pen.globalAlpha = 1;
      pen.fillStyle = colors.neutral;
      for (const { x, width } of this.remainders[row]) pen.fillRect(x, y, Math.max(width - 1, 0.5), 5);
      for (const box of this.rows[row]) {
        const faded = colors.faded(box) || row < this.focus.row;
        pen.globalAlpha = faded ? 0.3 : 1;
        pen.fillStyle = colors.fill(box);
        this.drawShape(pen, box, y);
        if (colors.by === "activities" && !colors.matches) this.drawDivision(pen, box, y);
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

  /** Underlines a box with its activities, if it has several. @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} y */
  drawDivision(pen, box, y) {
    if (box.width < 8 || box.activities.filter(Boolean).length < 2) return;
    const top = y + ROW - 5;
    pen.clearRect(box.x, top - 1, box.width - 1, 5);
    let x = box.x;
    for (const [activity, weight] of box.activities.entries()) {
      const width = ((box.width - 1) * weight) / box.value;
      pen.fillStyle = this.colors.activity(activity);
      pen.fillRect(x, top, width, 4);
      x += width;
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} y @param {number} glyph a letter's width */
  drawLabel(pen, box, y, glyph) {
    const room = box.width - 10, { name, brief } = box.func, middle = y + ROW / 2 - (this.colors.by === "activities" ? 1 : 0);
    if (room < 3 * glyph) return;
    const width = textWidth(pen, name, glyph);
    pen.fillText(width <= room ? name : fit(pen, brief, room, glyph), box.x + 5, middle);
    const share = signed(box, this.tree.profile.data) + percent(box.value - box.base, this.tree.whole, 1);
    if (room > width + (share.length + 2) * glyph) {
      pen.globalAlpha *= 0.62;
      pen.fillText(share, box.x + box.width - 7 - share.length * glyph, middle);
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

/** Clears a canvas, and sizes it to its place on the screen. @param {HTMLCanvasElement} canvas @returns {CanvasRenderingContext2D} */
function blankPen(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")), style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `${style.fontSize} ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/** Only in ASCII are all letters as wide. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} glyph @returns {number} */
function textWidth(pen, text, glyph) {
  return /[^ -~]/.test(text) ? pen.measureText(text).width : text.length * glyph;
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room in pixels @param {number} glyph @returns {string} */
function fit(pen, text, room, glyph) {
  if (textWidth(pen, text, glyph) <= room) return text;
  let kept = "", width = glyph;
  for (const letter of text) {
    width += textWidth(pen, letter, glyph);
    if (width > room) break;
    kept += letter;
  }
  return `${kept}…`;
}
