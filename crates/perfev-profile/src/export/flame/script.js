// A click zooms, Escape zooms out, and / or Ctrl-F searches. Names are only ever set as text.
(() => {
  const MARGIN = 10, CHARACTER = 7.25, SLACK = 0.001;
  const [graph, area, details, search] =
    ["graph", "blocks", "details", "search"].map((id) => document.getElementById(id));
  const blocks = Array.from(area.children, (group) => {
    const [title, rect, text] = group.children;
    const split = title.textContent.lastIndexOf(" (");
    const name = title.textContent.slice(0, split), figures = title.textContent.slice(split);
    const [x, width] = ["x", "width"].map((key) => parseFloat(rect.getAttribute(key)));
    const depth = Number(group.dataset.depth), brief = group.dataset.brief || name;
    return { group, rect, text, name, figures, brief, x, width, depth };
  });
  const byGroup = new Map(blocks.map((block) => [block.group, block]));
  let focus = blocks[0];

  function fit({ name, brief }, room) {
    if (room < 3) return "";
    if (name.length <= room) return name;
    if (brief.length <= room) return brief;
    const parts = brief.replace(/(::)?<…>/g, "").split("::");
    const last = parts[parts.length - 1];
    if (last.length > room) return last.slice(0, room - 1) + "…";
    while (parts.length > 1 && parts.join("::").length + 3 > room) parts.shift();
    return last.length + 3 > room ? last : "…::" + parts.join("::");
  }

  function draw() {
    const pixels = graph.getBoundingClientRect().width - 2 * MARGIN;
    area.setAttribute("width", pixels);
    const holds = (outer, inner) => outer.depth <= inner.depth
      && outer.x <= inner.x + SLACK && inner.x + inner.width <= outer.x + outer.width + SLACK;
    for (const block of blocks) {
      const isCaller = block !== focus && holds(block, focus);
      const x = isCaller ? 0 : (block.x - focus.x) / focus.width;
      const width = isCaller ? 1 : block.width / focus.width;
      block.group.style.display = isCaller || holds(focus, block) ? "" : "none";
      block.group.classList.toggle("caller", isCaller);
      block.rect.setAttribute("x", 100 * x + "%");
      block.rect.setAttribute("width", 100 * width + "%");
      block.text.setAttribute("x", 100 * x + "%");
      block.text.textContent = fit(block, Math.floor((width * pixels - 5) / CHARACTER));
    }
  }

  function find(text) {
    let share = 0, covered = 0;
    // Parents come first and siblings from the left, so a match inside another is not added twice.
    for (const block of blocks) {
      const isFound = Boolean(text) && block.name.toLowerCase().includes(text.toLowerCase());
      block.group.classList.toggle("found", isFound);
      if (isFound && block.x >= covered - SLACK) {
        share += block.width;
        covered = block.x + block.width;
      }
    }
    search.textContent = text ? `${text}: ${share.toFixed(2)}%` : "Search (/)";
  }

  const ask = () => find(prompt("Highlight functions that contain"));
  const blockOf = (event) => byGroup.get(event.target.parentNode);
  search.addEventListener("click", ask);
  area.addEventListener("click", (event) => {
    focus = blockOf(event) || focus;
    draw();
  });
  area.addEventListener("mouseover", (event) => {
    const block = blockOf(event), room = Math.floor(area.getAttribute("width") / CHARACTER) - 40;
    details.textContent = block ? fit(block, room - block.figures.length) + block.figures : "";
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      focus = blocks[0];
      find("");
      draw();
    }
  });
  addEventListener("resize", draw);
  graph.setAttribute("width", "100%");
  find("");
  draw();
})();
