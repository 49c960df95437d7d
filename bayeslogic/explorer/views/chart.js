// Draws the model's figure with plotly.js, in the page's own colours.
const CONFIG = {
  displayModeBar: false,
  doubleClick: false,
  showTips: false,
  showAxisRangeEntryBoxes: false,
  typesetMath: false,
};
const CLICK_PIXELS = 4;

// If a module takes two seconds to load, as plotly.js can on a busy machine, anywidget drops every
// later update. So it is no part of this one, and is loaded when the page's first chart is shown.
async function load(source) {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return window.Plotly;
}

async function render({ model, el }) {
  const plotly = await (window.bayeslogicPlotly ??= load(model.get("_plotly")));
  const plot = el.appendChild(document.createElement("div"));
  plot.className = "bl-chart";

  // Async, so that an error here cannot break the chain of promises that brings later updates.
  async function draw() {
    // A copy, since plotly writes its zoom into the layout that it is given.
    const { data = [], layout = {} } = structuredClone(model.get("figure"));
    const width = plot.clientWidth || undefined;
    return plotly.react(plot, data, { ...layout, width }, CONFIG);
  }

  // Plotly reports clicks on points only, and covers the page while the button is down.
  function pressed(down) {
    if (down.button !== 0 || !down.target.classList.contains("nsewdrag")) return;
    const box = down.target.getBoundingClientRect();
    const [low, high] = plot.layout.xaxis.range;
    const released = (up) => {
      if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > CLICK_PIXELS) return;
      model.send({ click: low + ((high - low) * (down.clientX - box.left)) / box.width });
    };
    document.addEventListener("mouseup", released, { once: true, capture: true });
  }

  function zoomed(changes) {
    if (Object.keys(changes).some((key) => key.startsWith("xaxis.range"))) {
      model.send({ range: plot.layout.xaxis.range });
    }
  }

  function fade() {
    plot.classList.toggle("bl-stale", model.get("is_stale"));
  }

  const resizing = new ResizeObserver(draw);
  plot.addEventListener("mousedown", pressed, { capture: true });
  model.on("change:figure", draw);
  model.on("msg:custom", draw);
  model.on("change:is_stale", fade);
  fade();
  draw().then(() => {
    plot.on("plotly_relayout", zoomed);
    resizing.observe(plot);
  });
  return () => {
    resizing.disconnect();
    plotly.purge(plot);
  };
}

export default { render };
