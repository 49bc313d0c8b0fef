const config = {
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"],
};
// The time cursor, in seconds, and what each replay and plot does when it moves.
let cursor = null;
const followers = [];

function moveCursor(time, source) {
  cursor = time;
  followers.forEach((follow) => follow(source));
}

function shapes(plot) {
  const line = { color: "#222222", width: 1, dash: "dot" };
  const mark = { name: "cursor", type: "line", x0: cursor, x1: cursor, yref: "paper", y0: 0, y1: 1, line };
  return [...(plot.layout.shapes ?? []), ...(plot.timed && cursor !== null ? [mark] : [])];
}

// A map that has a row to itself is only as tall as its width needs. On a touch screen, a swipe scrolls the page
// until the toolbar's zoom is chosen.
function forDevice(element, { data, layout: { height, margin, xaxis, yaxis } }) {
  const width = element.clientWidth;
  const fitted = matchMedia("(pointer: coarse)").matches ? { width, dragmode: false } : { width };
  if (!yaxis.scaleanchor || width < element.closest(".row").clientWidth) return fitted;
  const span = (axis) => Math.abs(axis.range?.[1] - axis.range?.[0]);
  const needed = Math.max((span(yaxis) / span(xaxis) || 1) * (width - margin.l - margin.r), 180);
  const names = data.filter((trace) => trace.showlegend).length;
  const legend = 20 * Math.ceil(names / Math.max(Math.floor(width / 250), 1)); // a name may take 250 px
  return { ...fitted, height: Math.min(height, needed + margin.t + margin.b + legend) };
}

function draw(element, plot, stop) {
  const data = plot.data.map((trace, index) => {
    const frame = Object.entries(plot.frames[index] ?? {}).map(([key, values]) => [key, values[stop]]);
    return { ...trace, ...Object.fromEntries(frame) };
  });
  // A constant uirevision keeps the reader's zoom and legend choices from stop to stop.
  const layout = { ...plot.layout, ...forDevice(element, plot), shapes: shapes(plot), uirevision: 1 };
  return Plotly.react(element, data, layout, config);
}

function shareCursor(element, plot) {
  followers.push(() => Plotly.relayout(element, { shapes: shapes(plot) }));
  element.addEventListener("click", ({ target, clientX }) => {
    if (!target.matches(".nsewdrag")) return;
    const { left, width } = target.getBoundingClientRect();
    const [from, to] = element.layout.xaxis.range;
    moveCursor(from + ((clientX - left) / width) * (to - from));
  });
}

function start(figure) {
  const { plots, slider, times } = JSON.parse(figure.querySelector("script").textContent);
  const elements = figure.querySelectorAll(".plot");
  const [button, range, label] = figure.querySelectorAll(".slider > *");
  const show = () => {
    const stop = range?.valueAsNumber ?? 0;
    if (label) label.textContent = slider[stop];
    return Promise.all(plots.map((plot, index) => draw(elements[index], plot, stop)));
  };
  if (range) {
    let timer = null;
    const pause = () => {
      clearInterval(timer);
      timer = null;
      button.textContent = "Play";
    };
    const slid = () => {
      show();
      if (times.length) moveCursor(times[range.valueAsNumber], range);
    };
    const advance = () => {
      range.value = (range.valueAsNumber + 1) % slider.length;
      slid();
      if (range.valueAsNumber === slider.length - 1) pause();
    };
    range.addEventListener("input", slid);
    button.addEventListener("click", () => {
      if (timer) return pause();
      timer = setInterval(advance, Math.min(700, Math.max(100, 12000 / slider.length)));
      button.textContent = "Pause";
    });
    if (times.length) {
      figure.classList.add("replay");
      followers.push((source) => {
        if (source === range) return;
        const gaps = times.map((time) => Math.abs(time - cursor));
        range.value = gaps.indexOf(Math.min(...gaps));
        pause();
        show();
      });
    }
  }
  plots.forEach((plot, index) => plot.timed && shareCursor(elements[index], plot));
  // Plotly's own `responsive` would drop each plot's height.
  let width = figure.clientWidth;
  new ResizeObserver(() => {
    if (width !== figure.clientWidth) requestAnimationFrame(show);
    width = figure.clientWidth;
  }).observe(figure);
  return show();
}

for (const row of document.querySelectorAll("tr[data-time]")) {
  row.addEventListener("click", () => {
    moveCursor(Number(row.dataset.time));
    document.querySelector(".replay")?.scrollIntoView({ block: "nearest" });
  });
  row.addEventListener("keydown", ({ key }) => key === "Enter" && row.click());
}

Promise.all([...document.querySelectorAll("figure")].map(start)).then(() => (document.body.dataset.drawn = "yes"));
