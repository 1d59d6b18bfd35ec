// One stock's ten minutes. A chart has a `title`, a `format` for its axis, and the names of the
// columns that it draws: a `market` line, a `forecast` line, and a band from `low` to `high`.

const HEIGHT = 138;
const MARGIN = { top: 8, right: 18, bottom: 20, left: 58 };
const CLOSE = 600;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// At most five round values that span the numbers, no closer together than `finest`.
function ticksOver(numbers, finest = 0) {
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const rough = Math.max((most - least) / 3, finest) || Math.abs(most) / 10 || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((times) => times * power).find((size) => size >= rough);
  const first = Math.floor(least / step);
  const count = Math.max(Math.ceil(most / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, place) => (first + place) * step);
}

// The stretches of places at which every series is known. A gap is drawn as a gap.
function stretches(...series) {
  const found = [[]];
  series[0].forEach((_, place) => {
    if (series.every((values) => isKnown(values[place]))) found.at(-1).push(place);
    else found.push([]);
  });
  return found.filter((places) => places.length);
}

function caption(chart, interval) {
  const keys = element("p", "", "keys");
  const labels = {
    market: chart.marketLabel,
    forecast: chart.forecast && "forecast",
    expected: chart.low && `${percent(interval)} range`,
  };
  for (const [look, label] of Object.entries(labels)) {
    if (label) keys.appendChild(element("span")).append(element("i", "", look), label);
  }
  const node = element("figcaption");
  node.append(element("h3", chart.title), keys);
  return node;
}

function drawChart(figure, chart, past, sheet) {
  const series = (role) => past.columns[chart[role]] ?? [];
  const numbers = ["market", "forecast", "low", "high"].flatMap(series).filter(isKnown);
  if (!numbers.length) {
    figure.append(element("h3", chart.title), element("p", "Nothing is known yet.", "aside"));
    return;
  }
  const width = figure.clientWidth;
  const ticks = ticksOver(chart.hasZero ? [0, ...numbers] : numbers, chart.finest?.(numbers[0]));
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, HEIGHT - MARGIN.bottom];
  const x = (second) => left + ((right - left) * second) / CLOSE;
  const y = (value) => bottom - ((bottom - top) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const points = (values, places) => places.map((at) => `${x(past.seconds[at])},${y(values[at])}`);

  const svg = shape("svg", { height: HEIGHT, role: "img", "aria-label": chart.title });
  const addPath = (look, d) => svg.append(shape("path", { class: look, d }));
  const addText = (x, y, anchor, text) => svg.append(shape("text", { x, y, "text-anchor": anchor }, text));
  for (const tick of ticks) {
    addPath(tick === 0 ? "rule" : "grid", `M${left},${y(tick)}H${right}`);
    addText(left - 6, y(tick) + 4, "end", chart.format(tick));
  }
  for (let second = 0; second <= CLOSE; second += CLOSE / 2) {
    const label = minuteOfDay(sheet.start + second);
    addText(x(second), HEIGHT - 4, "middle", second === sheet.cutoff ? `${label} cutoff` : label);
  }
  addPath("cutoff", `M${x(sheet.cutoff)},${top}V${bottom}`);
  for (const places of stretches(series("low"), series("high"))) {
    const edges = [...points(series("high"), places), ...points(series("low"), places).reverse()];
    addPath("band", `M${edges.join("L")}Z`);
  }
  for (const role of ["forecast", "market"]) {
    // The step of no length makes a lone instant show as a dot.
    for (const places of stretches(series(role))) addPath(role, `M${points(series(role), places).join("L")}h0`);
  }
  figure.append(caption(chart, sheet.interval), svg);
}
