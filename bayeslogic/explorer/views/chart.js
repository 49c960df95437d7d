// Draws a figure with plotly.js, in the page's own colours.
const CONFIG = {
  displayModeBar: false,
  doubleClick: false,
  showTips: false,
  showAxisRangeEntryBoxes: false,
  typesetMath: false,
};
const CLICK_PIXELS = 4;
const NOTHING = {
  height: 60,
  paper_bgcolor: "transparent",
  plot_bgcolor: "transparent",
  xaxis: { visible: false },
  yaxis: { visible: false },
};

// Plotly.js is large, so a page loads it once, when its first chart is shown.
async function load(source) {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return window.Plotly;
}

// `ask(action, value)` hears of clicks and drags. The result has `draw(figure)` and `close()`.
async function chartIn(plot, source, ask) {
  const plotly = await (window.bayeslogicPlotly ??= load(source));
  let figure = {};

  // Async, so that an error here cannot break the chain of promises that brings later updates.
  async function draw(newest = figure) {
    figure = newest;
    // A copy, since plotly writes its zoom into the layout that it is given.
    const { data = [], layout = NOTHING } = structuredClone(figure);
    const width = plot.clientWidth || undefined;
    return plotly.react(plot, data, { ...layout, width }, CONFIG);
  }

  // Plotly reports clicks on points only, and covers the page while the button is down.
  function pressed(down) {
    // Plotly would leave the focus in a box, which then could not follow what the mouse does.
    document.activeElement?.blur();
    if (down.button !== 0 || !down.target.classList.contains("nsewdrag")) return;
    const box = down.target.getBoundingClientRect();
    const [low, high] = plot.layout.xaxis.range;
    const released = (up) => {
      if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > CLICK_PIXELS) return;
      ask("click", low + ((high - low) * (down.clientX - box.left)) / box.width);
    };
    document.addEventListener("mouseup", released, { once: true, capture: true });
  }

  function zoomed(changes) {
    if (Object.keys(changes).some((key) => key.startsWith("xaxis.range"))) {
      ask("drag", plot.layout.xaxis.range);
    }
  }

  const resizing = new ResizeObserver(() => draw());
  await draw();
  plot.addEventListener("mousedown", pressed, { capture: true });
  plot.on("plotly_relayout", zoomed);
  resizing.observe(plot);
  return {
    draw,
    close() {
      resizing.disconnect();
      plotly.purge(plot);
    },
  };
}
