// The page's state, and its link to the service.

const SILENCE_MS = 4000; // the service speaks every second
const RETRY_MS = 1000;

const find = (selector) => document.querySelector(selector);
const stockTable = new Table(find("#stocks"), "stock", choose);
const orderTable = new Table(find("#orders"), "order", choose);

let status = null;
let sheet = null;
let orders = [];
let chosen = null;
let past = null; // the chosen stock's day so far
let link = "opening"; // then "open", "lost" or "refused"

function setTile(id, ...texts) {
  [...find(id).children].forEach((node, place) => setText(node, texts[place] ?? ""));
}

function alarmText() {
  const shown = sheet ? `These figures are from ${timeOfDay(sheet.start + sheet.second)}.` : "";
  if (link === "refused") return ["Not connected", `The service has a new token: open the address that it printed. ${shown}`];
  if (link === "lost") return ["Connection lost", `Trying again. ${shown}`];
  if (status?.state === "frozen") {
    if (status.is_stale) return ["The feed is frozen", "Most stocks' rows are stale."];
    if (!status.is_today) return ["No data", "The auction has begun, and none of today's rows has come."];
    return ["The feed is frozen", `Nothing has come for ${ageText(status.age)}. ${shown}`];
  }
  return status?.is_feed_down ? ["The feed is not connected", `The service is trying again. ${shown}`] : null;
}

function drawAlarm() {
  const text = alarmText();
  find("#alarm").hidden = !text;
  setTile("#alarm", ...(text ?? []));
  document.body.classList.toggle("alarmed", Boolean(text));
  document.body.classList.toggle("lost", link === "lost" || link === "refused");
  document.title = text ? `${text[0]}: the close` : "The close";
}

function drawStatus() {
  const { clock, second, cutoff, age, speed } = status;
  const phases = { waiting: "waiting for the auction", closed: "the day's forecasts are over" };
  const phase = phases[status.state] ?? `the cross is in ${duration(Math.max(0, CLOSE - second))}`;
  const place = status.is_live ? "in New York" : "in the replay";
  setTile("#clock", isKnown(clock) ? timeOfDay(clock) : NONE, place, phase);

  const left = cutoff - second;
  if (isKnown(second)) {
    const rule = `MOC orders ${left > 0 ? "end" : "ended"} at ${minuteOfDay(Math.round(clock + left))}`;
    setTile("#cutoff", ...(left > 0 ? [duration(left), "to the cutoff"] : ["Passed", "the cutoff"]), rule);
  } else {
    setTile("#cutoff", NONE, "to the cutoff", status.is_live ? "there is no auction today" : "");
  }
  find("#cutoff").classList.toggle("urgent", isKnown(second) && left > 0 && left <= 60);

  const instant = sheet ? `as of ${timeOfDay(sheet.start + sheet.second)}` : "";
  setTile("#age", isKnown(age) ? ageText(age) : NONE, "age of the figures", instant);
  const replay = speed ? `Replay at ${plain(speed)}×` : "Replay";
  const mode = !status.is_live ? replay : status.is_today ? "Live" : "An earlier day";
  Object.assign(find("#mode"), { textContent: mode, hidden: status.is_live && !sheet });
}

function drawSummary() {
  const counts = QUALITIES.map((_, code) => sheet.quality.filter((given) => given === code).length);
  const doubts = QUALITIES.flatMap((name, code) => (code && counts[code] ? [`${whole(counts[code])} ${name}`] : []));
  setTile("#sound", `${whole(counts[0])} of ${whole(sheet.stocks.length)}`, "stocks are sound", doubts.join(", "));
  setText(find("#day"), `: ${sheet.day}`);
  find("#simulated").hidden = !sheet.is_simulated;
  const models = sheet.models.map((model) => `${model.name || model.target}, version ${model.version}`);
  const ranges = `Each range should hold ${percent(sheet.interval)} of outcomes.`;
  setText(find("#models"), `${ranges} Models: ${models.join("; ")}.`);
}

function drawTables() {
  const wanted = find("#search").value.trim().toLowerCase();
  const matches = (text) => text.toLowerCase().includes(wanted);
  find("#empty").hidden = Boolean(sheet);
  find("#stocks").hidden = !sheet;
  find("#orders").hidden = !orders.length;
  document.body.classList.toggle("has-orders", orders.length > 0);
  if (sheet) {
    const items = sheet.stocks.map((stock, row) => ({ stock, row }));
    stockTable.show(stockColumns(sheet), items.filter((item) => matches(item.stock)), items.length, chosen);
  }
  const found = orders.filter((order) => matches(order.stock) || matches(order.order_id));
  orderTable.show(ORDER_COLUMNS, found, orders.length, chosen);
}

function drawCharts() {
  find("#chosen").hidden = !(sheet && past);
  if (!(sheet && past)) return;
  setText(find("#chosen h2"), /^\d+$/.test(past.stock) ? `Stock ${past.stock}` : past.stock);
  const charts = chartsOf(sheet);
  const figures = charts.map(() => element("figure"));
  // Charts are drawn at their true width, so their figures are laid out first, at full height.
  const holder = find(".charts");
  holder.style.minHeight = `${holder.clientHeight}px`;
  holder.replaceChildren(...figures);
  charts.forEach((chart, place) => drawChart(figures[place], chart, past, sheet));
  holder.style.minHeight = "";
}

async function fetchPast() {
  const reply = await fetch(`screen/stock?id=${encodeURIComponent(chosen)}`).catch(() => null);
  const fetched = reply?.ok ? await reply.json() : null;
  if (fetched?.stock !== chosen) return;
  past = fetched;
  extendPast();
  drawCharts();
}

// Add the latest sheet to the chosen stock's day, if it is the next. False if some are lacking.
function extendPast() {
  if (past?.stock !== chosen || past.edition !== sheet.edition) return false;
  if (past.seconds.length === sheet.number - 1) {
    const row = sheet.stocks.indexOf(chosen);
    past.seconds.push(sheet.second);
    for (const [name, values] of Object.entries(past.columns)) values.push(sheet.columns[name]?.[row] ?? null);
  }
  return past.seconds.length >= sheet.number;
}

async function choose(stock) {
  chosen = stock;
  drawTables();
  await fetchPast();
  find("#chosen h2").scrollIntoView({ block: "nearest" });
}

// Each order with the shares that the last instant sent, by their kind.
function withChildren(progress, children) {
  const byId = new Map(progress.map((order) => [order.order_id, { ...order, stock: order.symbol }]));
  for (const child of children) {
    const order = byId.get(String(child.order_id));
    if (order) order[child.kind] = child.shares;
  }
  return [...byId.values()];
}

function receive(message) {
  status = message.status;
  if ("orders" in message) {
    sheet = message.sheet;
    orders = withChildren(message.orders, status.state === "closed" ? [] : message.children);
    if (sheet) {
      chosen ??= sheet.stocks[0];
      drawSummary();
      if (extendPast()) drawCharts();
      else fetchPast();
    }
    drawTables();
  }
  drawStatus();
}

function connect() {
  const socket = new WebSocket(new URL("screen", location.href).href.replace(/^http/, "ws"));
  let watchdog = setTimeout(giveUp, SILENCE_MS);

  // A link that dies in silence never closes by itself.
  async function giveUp() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    if (link !== "refused") link = "lost";
    drawAlarm();
    // A WebSocket does not say why it was refused.
    const options = { method: "HEAD", signal: AbortSignal.timeout(SILENCE_MS) };
    const reply = await fetch(".", options).catch(() => null);
    link = reply?.status === 401 ? "refused" : "lost";
    drawAlarm();
    setTimeout(connect, RETRY_MS);
  }

  socket.onclose = giveUp;
  socket.onmessage = (event) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    receive(JSON.parse(event.data));
    link = "open";
    drawAlarm();
  };
}

// The token has been exchanged for a cookie, and should not stay in the address bar.
history.replaceState(null, "", location.pathname);
find("#search").oninput = drawTables;
addEventListener("resize", drawCharts);
connect();
