const SPAN_SECONDS = 60;
// Ticks further apart than this are not joined: nobody knows the price in between.
const GAP_SECONDS = 1;

let frame;

/** Draws ticks of `{ time, price }`, once a frame at most. */
export function drawChart(ticks) {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => draw(ticks));
}

function draw(ticks) {
  const end = ticks.at(-1)?.time;
  const shown = ticks.filter(({ time }) => time >= end - SPAN_SECONDS);
  const prices = shown.map(({ price }) => price);
  // With a margin, so that a flat line has a range too.
  const [low, high] = [Math.min(...prices) * 0.999, Math.max(...prices) * 1.001];
  const steps = shown.map(({ time, price }, i) => {
    const point = [1 - (end - time) / SPAN_SECONDS, (high - price) / (high - low)];
    // A line of no length makes a dot, so a tick that stands alone shows too.
    return i > 0 && time - shown[i - 1].time <= GAP_SECONDS ? `L${point}` : `M${point}h0`;
  });
  document.querySelector("path").setAttribute("d", steps.join(" "));

  const marks = shown.length > 0 ? [0, 0.25, 0.5, 0.75, 1] : [];
  label("#prices", marks, (mark) => (high - mark * (high - low)).toFixed(2));
  label("#times", marks, (mark) => new Date((end - (1 - mark) * SPAN_SECONDS) * 1000).toLocaleTimeString());
}

function label(axis, marks, textOf) {
  const labels = marks.map((mark) => Object.assign(document.createElement("span"), { textContent: textOf(mark) }));
  document.querySelector(axis).replaceChildren(...labels);
}
