// The strip of time: a track for the whole profile, and under it one for each thread.

const WHOLE_TRACK = 30, TRACK = 15, MOST_TRACKS = 6.5;

class Strip {
  /** @param {Profile} profile @param {Timeline} timeline @param {number[]} threads the heaviest first */
  constructor(profile, timeline, threads) {
    this.profile = profile;
    this.timeline = timeline;
    this.threads = threads.length > 1 ? threads : [];
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("activity"));
    this.scroller = byId("tracks");
    /** Each thread's runs, as indexes into the timeline's. */
    this.runs = profile.data.threads.map(() => /** @type {number[]} */ ([]));
    for (let i = 0; i < timeline.runs.length; i += 4) this.runs[profile.stacks[timeline.runs[i]].thread].push(i);
    this.activities = new Uint8Array(profile.stacks.length);
    for (const { index, activity } of profile.stacks) this.activities[index] = activity;
  }

  /** Where time begins, in pixels from the left. */
  get left() {
    return byId("overlay").offsetLeft;
  }

  /** @param {number} x @returns {number} the nearest boundary between bins */
  boundaryAt(x) {
    const { bins } = this.timeline;
    return Math.max(0, Math.min(bins, Math.round(((x - this.left) / (this.canvas.clientWidth - this.left)) * bins)));
  }

  /** @param {number} y @returns {number} -1 for the whole profile */
  threadAt(y) {
    return y < WHOLE_TRACK ? -1 : (this.threads[Math.floor((y - WHOLE_TRACK + this.scroller.scrollTop) / TRACK)] ?? -1);
  }

  /** @param {(span: Span) => void} select is called with the span of an incident that is clicked */
  layOut(select) {
    const { timeline } = this, length = timeline.bin * timeline.bins;
    const room = Math.min(MOST_TRACKS, Math.max(1.5, (innerHeight - 400) / 40));
    this.scroller.style.height = `${WHOLE_TRACK + Math.min(this.threads.length, room) * TRACK}px`;
    byId("tracks-extent").style.height = `${WHOLE_TRACK + this.threads.length * TRACK}px`;

    const rough = (length * 110) / Math.max(byId("axis").clientWidth, 110), power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(timeline.bin, power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2));
    byId("axis").replaceChildren(...Array.from({ length: Math.ceil(length / step - 0.3) }, (_, i) => {
      const mark = element("span", "", moment(i * step, timeline));
      mark.style.left = percent(i * step, length, 2);
      return mark;
    }));
    byId("incidents").replaceChildren(...timeline.incidents.map(({ from, to, text }) => {
      const mark = element("button", "", "!"), first = Math.min(Math.floor(from / timeline.bin), timeline.bins - 1);
      mark.title = mark.ariaLabel = text;
      mark.style.left = `min(${percent(from, length, 2)}, 100% - 14px)`;
      mark.style.width = percent(to - from, length, 2);
      mark.onclick = () => select([first, Math.max(first + 1, Math.ceil(to / timeline.bin))]);
      return mark;
    }));
  }

  /** @param {Span | null} span */
  showSelection(span) {
    const selection = byId("selection"), { bins } = this.timeline;
    selection.hidden = !span;
    if (span) selection.style.cssText = `left: ${percent(span[0], bins, 3)}; width: ${percent(span[1] - span[0], bins, 3)}`;
  }

  /** @param {Colors} colors @param {Matches | null} matches @param {number} chosen the thread, or -1 */
  draw(colors, matches, chosen) {
    const pen = blankPen(this.canvas), top = this.scroller.scrollTop, style = getComputedStyle(this.canvas);
    /** @param {number} thread @param {number} y @param {number} height */
    const track = (thread, y, height) => {
      const name = thread < 0 ? (this.threads.length ? "All threads" : this.profile.data.threads[0] ?? "") : this.profile.data.threads[thread];
      pen.clearRect(0, y, this.canvas.clientWidth, height);
      pen.globalAlpha = chosen < 0 || chosen === thread ? 1 : 0.35;
      pen.fillStyle = style.color;
      pen.fillText(fit(pen, name, this.left - 8, pen.measureText("0").width), 0, y + height / 2);
      pen.fillStyle = style.getPropertyValue("--line");
      pen.fillRect(this.left, y + height - 2, this.canvas.clientWidth, 1);
      this.drawColumns(pen, thread, y + height - 2, height - 3, colors, matches);
    };
    const last = Math.min(this.threads.length, (top + this.canvas.clientHeight - WHOLE_TRACK) / TRACK);
    for (let i = Math.floor(top / TRACK); i < last; i++) track(this.threads[i], WHOLE_TRACK + i * TRACK - top, TRACK);
    track(-1, 0, WHOLE_TRACK);
  }

  /**
   * Stacks up each column's activities, over what the search matches.
   * @param {CanvasRenderingContext2D} pen @param {number} thread @param {number} bottom @param {number} height
   * @param {Colors} colors @param {Matches | null} matches
   */
  drawColumns(pen, thread, bottom, height, colors, matches) {
    const { bins, bin } = this.timeline, { period } = this.profile.data, left = this.left, perBin = (this.canvas.clientWidth - left) / bins;
    // A column takes a few periods, or the timer's jitter would show as gaps.
    const wide = Math.ceil(Math.max(2 / perBin, bins > 50 ? (3 * period) / bin : 1));
    const fills = [colors.match, ...page.activities.map((_, activity) => colors.activity(activity))];
    const columns = this.sum(thread, wide, matches);
    const totals = columns.map((layers) => layers.reduce((a, b) => a + b));
    // A thread's track is full when it takes all of its time, as it always does where waiting counts.
    const full = thread >= 0 && period ? bin / period : Math.max(...totals, period ? bin / period : 0);
    for (const [i, layers] of columns.entries()) {
      const x = Math.round(left + i * wide * perBin), width = Math.round(left + (i + 1) * wide * perBin) - x;
      let y = bottom;
      for (const [layer, weight] of layers.entries()) {
        if (!weight) continue;
        const part = (height * weight) / (thread >= 0 && this.profile.waits ? totals[i] : Math.max(full, totals[i]));
        y -= part;
        pen.fillStyle = matches && layer ? colors.neutral : fills[layer];
        pen.fillRect(x, y, width, part);
      }
    }
  }

  /**
   * @param {number} thread @param {number} wide how many bins make a column @param {Matches | null} matches
   * @returns {Float64Array[]} for each column, the weight a bin of the matches, and then of each activity
   */
  sum(thread, wide, matches) {
    const { runs, bins } = this.timeline;
    const columns = Array.from({ length: Math.ceil(bins / wide) }, () => new Float64Array(1 + page.activities.length));
    for (const own of thread < 0 ? this.runs : [this.runs[thread]]) {
      for (const i of own) {
        const first = runs[i + 1], end = first + runs[i + 2];
        const layer = matches?.stacks[runs[i]] ? 0 : 1 + this.activities[runs[i]];
        for (let column = Math.floor(first / wide); column * wide < end; column++) {
          const from = column * wide, to = Math.min(from + wide, bins);
          columns[column][layer] += (runs[i + 3] * (Math.min(end, to) - Math.max(first, from))) / runs[i + 2] / (to - from);
        }
      }
    }
    return columns;
  }
}
