const config = { responsive: true, displaylogo: false, showSendToCloud: false };

function draw(element, plot, stop) {
  const data = plot.data.map((trace, index) => {
    const frame = Object.entries(plot.frames[index] ?? {}).map(([key, values]) => [key, values[stop]]);
    return { ...trace, ...Object.fromEntries(frame) };
  });
  // A constant uirevision keeps the reader's zoom and legend choices from stop to stop.
  return Plotly.react(element, data, { ...plot.layout, uirevision: 1 }, config);
}

function start(figure) {
  const { plots, slider } = JSON.parse(figure.querySelector("script").textContent);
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
    const advance = () => {
      range.value = (range.valueAsNumber + 1) % slider.length;
      show();
      if (range.valueAsNumber === slider.length - 1) pause();
    };
    range.addEventListener("input", show);
    button.addEventListener("click", () => {
      if (timer) return pause();
      timer = setInterval(advance, Math.min(700, Math.max(100, 12000 / slider.length)));
      button.textContent = "Pause";
    });
  }
  return show();
}

Promise.all([...document.querySelectorAll("figure")].map(start)).then(() => (document.body.dataset.drawn = "yes"));
