// A line chart of the last minutes. Its legend gives the newest values, or those under the pointer.
import { element, span } from "./show.js";

/** @import {Plan, Status, Values} from "./figures.js" */

// The window grows from one to the other, so that a page that has just opened is not nearly empty.
const SECONDS_MIN = 30;
const SECONDS_MAX = 300;
// Points further apart than this are not joined.
const GAP_SECONDS = 5;
// The left one grows where a label needs more.
const MARGIN = { left: 58, right: 4, top: 8, bottom: 18 };
const LABEL_GAP = 6;

export class Chart {
  /** @type {{time: number, values: Values}[]} */
  #points = [];
  /** @type {number?} */
  #pointerX = null;
  #figure = element("figure", "card");
  #legend = element("div", "legend");
  #canvas = element("canvas", "");
  #plan;

  /** @param {Plan} plan @param {Element} parent */
  constructor(plan, parent) {
    this.#plan = plan;
    const caption = element("figcaption", "", element("h2", "", plan.title), this.#legend);
    this.#figure.append(caption, this.#canvas);
    this.#figure.hidden = plan.needsRooms ?? false;
    parent.append(this.#figure);
    this.#canvas.onpointermove = (event) => this.#point(event.offsetX);
    this.#canvas.onpointerleave = () => this.#point(null);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  /** @param {Status} now @param {Status} before */
  add(now, before) {
    if (now.rooms.length > 0) this.#figure.hidden = false;
    const time = performance.now() / 1000;
    this.#points = this.#points.filter((point) => point.time >= time - SECONDS_MAX);
    this.#points.push({ time, values: this.#plan.read(now, before) });
    this.#draw();
  }

  /** @param {number?} x */
  #point(x) {
    this.#pointerX = x;
    this.#draw();
  }

  #draw() {
    const [canvas, points, plan] = [this.#canvas, this.#points, this.#plan];
    const [pen, newest] = [canvas.getContext("2d"), points.at(-1)];
    if (!pen || !newest || this.#figure.hidden) return;
    const { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);

    const style = getComputedStyle(canvas);
    const series = Object.keys(newest.values)
      .map((name, place) => ({ name, colour: style.getPropertyValue(`--series-${place}`) }))
      .filter(({ name }) => !plan.hidesIdle || points.some((point) => point.values[name] > 0));
    const highest = Math.max(0, ...points.flatMap((point) => Object.values(point.values).filter(Number.isFinite)));
    const top = roundUp(highest, plan.step ?? 1000);
    const seconds = Math.max(SECONDS_MIN, newest.time - points[0].time);
    [pen.font, pen.textBaseline, pen.textAlign] = ["11px system-ui, sans-serif", "middle", "right"];
    const marks = [0, top / 2, top];
    const left = Math.max(MARGIN.left, ...marks.map((mark) => pen.measureText(plan.show(mark)).width + LABEL_GAP + 1));
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    /** @param {number} time */
    const x = (time) => right - ((newest.time - time) / seconds) * (right - left);
    /** @param {number} value */
    const y = (value) => bottom - (value / top) * (bottom - MARGIN.top);

    for (const value of marks) {
      pen.fillStyle = style.getPropertyValue("--line");
      pen.fillRect(left, Math.round(y(value)), right - left, 1);
      pen.fillStyle = style.getPropertyValue("--faint");
      if (highest > 0 || value === 0) pen.fillText(plan.show(value), left - LABEL_GAP, y(value));
    }
    pen.fillText("now", right, height - 6);
    pen.textAlign = "left";
    pen.fillText(`${span(seconds)} ago`, left, height - 6);

    /** @param {{time: number}} point */
    const distance = (point) => Math.abs(x(point.time) - (this.#pointerX ?? right));
    const chosen = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    if (this.#pointerX !== null) pen.fillRect(x(chosen.time), MARGIN.top, 1, bottom - MARGIN.top);

    [pen.lineCap, pen.lineJoin] = ["round", "round"];
    for (const [place, { name, colour }] of series.entries()) {
      // The first is wider, so that it shows behind a second with the same values, as in an echo.
      [pen.strokeStyle, pen.lineWidth] = [colour, place === 0 ? 3 : 1.5];
      pen.beginPath();
      let last = -Infinity;
      for (const { time, values } of points.filter((point) => Number.isFinite(point.values[name]))) {
        if (time - last > GAP_SECONDS) pen.moveTo(x(time) - 0.5, y(values[name]));
        pen.lineTo(x(time), y(values[name]));
        last = time;
      }
      pen.stroke();
    }
    const entries = series.map(({ name, colour }) => this.#entry(name, colour, chosen.values[name]));
    this.#legend.replaceChildren(...(entries.length > 0 ? entries : ["none"]));
  }

  /** @param {string} name @param {string} colour @param {number} value */
  #entry(name, colour, value) {
    const dot = element("i", "");
    dot.style.background = colour;
    const shown = Number.isFinite(value) ? this.#plan.show(value) : "–";
    return element("span", "", dot, `${name} `, element("b", "", shown));
  }
}

/** To a number that reads well, as does its half. @param {number} value @param {number} step between two units */
function roundUp(value, step) {
  if (value <= 0) return 1;
  const unit = step ** Math.floor(Math.log(value) / Math.log(step));
  const decade = unit * 10 ** Math.floor(Math.log10(value / unit));
  const rounded = decade * ([1, 2, 4, 6, 8].find((factor) => factor * decade >= value) ?? 10);
  // 1,000 KiB would read as 0.977 MiB.
  return rounded / unit > 999 ? unit * step : rounded;
}
