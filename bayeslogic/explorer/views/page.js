// Shows the kernel's HTML, and tells the kernel what the user does. No value is synced back: only
// a gesture sends anything, and until the kernel has answered the last one, the results are faded.
const WAITING = `<p><span class="bl-badge bl-working">Waiting for the kernel</span><span
  class="bl-late">It may be busy with a cell. After a restart, run this cell again.</span></p>`;

// Makes the children of `old` like those of `fresh`. Nodes are kept, and with them the focus, the
// caret and a drag. `data-key` tells siblings apart.
function morph(old, fresh) {
  const spare = [...old.childNodes];
  const nodes = [...fresh.childNodes].map((node) => {
    const index = spare.findIndex(
      (each) => each.nodeName === node.nodeName && each.dataset?.key === node.dataset?.key,
    );
    return index < 0 ? node : updated(spare.splice(index, 1)[0], node);
  });
  spare.forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
}

function updated(old, fresh) {
  if (old.isEqualNode(fresh) || old.classList?.contains("bl-chart")) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morph(old, fresh);
  return old;
}

async function render({ model, el }) {
  const page = await model.widget_manager.get_model(model.get("_page").replace("IPY_MODEL_", ""));
  const root = el.appendChild(document.createElement("div"));
  // The last two keep MathJax from typesetting whatever lies between two dollar signs.
  root.className = "bl-explorer tex2jax_ignore mathjax_ignore";
  const all = (selector) => root.querySelectorAll(selector);
  let unanswered, edit, tab, chart, drawn;

  function ask(action, value, name = "") {
    unanswered = Math.random().toString(36);
    if (action === "drag") drawn = undefined;
    show();
    model.send({ ticket: unanswered, action, name, value });
  }

  function submit(control, value = control.value) {
    ask(control.dataset.action, value, control.name);
  }

  function show() {
    if (page.get("answered") === unanswered) unanswered = undefined;
    morph(root, Object.assign(document.createElement("div"), { innerHTML: page.get("html") }));
    if (unanswered || !page.comm_live) {
      root.querySelector(".bl-status").innerHTML = WAITING;
      all(".bl-result").forEach((each) => each.classList.add("bl-stale"));
    }
    if (!unanswered) all("[data-value]").forEach(settle);
    edit?.box.classList.toggle("bl-typing", !edit.isSent);
    tab ??= root.querySelector("[role=tab]").dataset.opens;
    all("[role=tab]").forEach((each) => (each.ariaSelected = each.dataset.opens === tab));
    all("[role=tabpanel]").forEach((each) => (each.hidden = each.dataset.key !== tab));
    if (chart && !unanswered && drawn !== page.get("figure")) {
      chart.draw((drawn = page.get("figure")));
    }
  }

  // Gives a control the kernel's value. A box keeps what the user typed until it is left, unless
  // something else has changed its value since the answer.
  function settle(control) {
    const { value } = control.dataset;
    if (control === edit?.box && (!edit.isSent || (edit.answer ??= value) === value)) return;
    if (control.type === "checkbox") control.checked = value === "True";
    else if (control.value !== value) control.value = value;
  }

  root.addEventListener("input", ({ target }) => {
    if (target.type === "text") {
      edit = { box: target };
      target.classList.add("bl-typing");
    } else if (target.type === "range") {
      const box = target.closest(".bl-slider").querySelector("[type=text]");
      box.value = target.dataset.stops.split(" ")[target.value];
      submit(box);
    } else {
      submit(target, target.type === "checkbox" ? target.checked : target.value);
    }
  });
  root.addEventListener("keydown", ({ key, target, isComposing }) => {
    if (key !== "Enter" || isComposing || target !== edit?.box) return;
    edit = { box: target, isSent: true };
    submit(target);
  });
  root.addEventListener("focusout", async ({ target }) => {
    // The box may be on its way out of the page, in the middle of `show`.
    await null;
    // It is still the active element if the user has only turned to another window.
    if (target !== edit?.box || target === document.activeElement) return;
    const { isSent } = edit;
    edit = undefined;
    if (isSent || !target.isConnected) show();
    else submit(target);
  });
  root.addEventListener("click", ({ target }) => {
    if (target.nodeName !== "BUTTON") return;
    tab = target.dataset.opens ?? tab;
    if (target.dataset.action) submit(target);
    else show();
  });

  page.on("change comm_live_update", show);
  show();
  chartIn(root.querySelector(".bl-chart"), model.get("_plotly"), ask).then((made) => {
    chart = made;
    show();
  });
  return () => {
    page.off("change comm_live_update", show);
    chart?.close();
  };
}

export default { render };
