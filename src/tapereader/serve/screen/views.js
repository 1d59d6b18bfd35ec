// Which columns and charts the screen has, given the models that are served.

const QUALITIES = ["ok", "unusual", "missing", "stale", "halted", "invalid"];
const sideOf = (value) => (value > 0 ? "buy" : value < 0 ? "sell" : "");

// How each model's forecasts are shown. A model's columns are named by its place, as in "0.low".
function forecastViews(sheet) {
  return sheet.models.flatMap((model, place) => {
    const named = (prefix, forecast) => ({
      forecast: `${place}.${forecast}`, low: `${place}.${prefix}low`, high: `${place}.${prefix}high`,
    });
    const isShared = sheet.models.filter((other) => other.target === model.target).length > 1;
    const view = (rank, title, subtitle, more) => ({
      rank, subtitle, title: isShared ? `${title} (${model.name})` : title, ...named("", "forecast"), ...more,
    });
    const isPoints = model.unit === "basis points";
    const move = { word: isPoints ? signed : signedPlain, format: plain, hasZero: true, isSigned: true };
    if (model.target === "close_price") {
      const againstMid = view(1, "Close against mid", model.unit, move);
      if (!(`${place}.price` in sheet.columns)) return [againstMid];
      const close = view(0, "Forecast close", "dollars", {
        ...named("price_", "price"), word: price, format: price, market: "mid", marketLabel: "mid",
        finest: (value) => (value < 1 ? 0.0001 : 0.01),
      });
      return [close, { ...againstMid, hasNoChart: true }];
    }
    if (model.target === "close_size") {
      const paired = { market: "matched", marketLabel: "paired", hasZero: true };
      return [view(2, "Forecast size", model.unit, { word: dollars, format: roundDollars, ...paired })];
    }
    if (!model.horizon) return [view(4, model.target, model.unit, { word: plain, format: plain })];
    const unit = isPoints ? "bp" : model.unit;
    return [view(3, "Expected move", `${model.target}, ${model.horizon} s, ${unit}`, move)];
  }).sort((one, other) => one.rank - other.rank);
}

function chartsOf(sheet) {
  const imbalance = {
    title: "Imbalance", market: "imbalance", marketLabel: "buy above zero, sell below",
    format: roundDollars, hasZero: true,
  };
  const forecasts = forecastViews(sheet).filter((view) => !view.hasNoChart);
  const titled = (view) => (view.isSigned ? `${view.title} (${view.subtitle})` : view.title);
  return [...forecasts.map((view) => ({ ...view, title: titled(view) })), imbalance];
}

// An item is a stock and its `row` in the sheet.
function stockColumns(sheet) {
  const reader = (name) => (item) => sheet.columns[name]?.[item.row];
  const [imbalance, matched] = [reader("imbalance"), reader("matched")];
  const quality = (item) => sheet.quality[item.row];

  function imbalanceCell(item) {
    const size = imbalance(item);
    if (!size) return { text: isKnown(size) ? "none" : NONE };
    const below = matched(item) > 0 ? `${percent(Math.abs(size) / matched(item))} of paired` : "";
    return { text: `${dollars(Math.abs(size))} ${sideOf(size)}`, below, look: sideOf(size) };
  }

  function forecastColumn({ title, subtitle, word, isSigned, ...names }) {
    const [forecast, low, high] = [names.forecast, names.low, names.high].map(reader);
    const cell = (item) => ({
      text: word(forecast(item)),
      below: isKnown(low(item)) ? `${word(low(item))} to ${word(high(item))}` : "",
      look: isSigned && word(forecast(item)) !== word(0) ? sideOf(forecast(item)) : "",
    });
    return { title, subtitle, key: forecast, cell };
  }

  return [
    textColumn("Stock", (item) => item.stock),
    {
      title: "Quality", className: "text", key: quality,
      cell: (item) => ({ text: QUALITIES[quality(item)], look: QUALITIES[quality(item)] }),
    },
    { title: "Imbalance", subtitle: "dollars", key: imbalance, cell: imbalanceCell },
    ...forecastViews(sheet).map(forecastColumn),
  ];
}

function textColumn(title, key) {
  return { title, key, className: "text", ascends: true, cell: (item) => ({ text: key(item) }) };
}

function sharesColumn(title, subtitle, key) {
  return { title, subtitle, key, cell: (order) => ({ text: whole(key(order)) }) };
}

function drawProgress(node, order) {
  const parts = {
    traded: order.traded,
    "in-cross": order.in_cross,
    expected: Math.max(0, order.expected_in_cross - order.in_cross),
  };
  node.replaceChildren(...Object.entries(parts).map(([look, shares]) => {
    const part = element("i", "", look);
    part.style.width = `${(100 * shares) / order.shares}%`;
    return part;
  }));
}

function nowCell({ moc, market }) {
  if (moc) return { text: `${whole(moc)} MOC`, below: market ? `${whole(market)} market` : "" };
  return market ? { text: whole(market), below: "market" } : { text: NONE };
}

const doneShare = (order) => (order.traded + order.in_cross) / order.shares;
const ORDER_COLUMNS = [
  textColumn("Order", (order) => order.order_id),
  textColumn("Stock", (order) => order.stock),
  {
    title: "Shares", key: (order) => order.shares,
    cell: (order) => ({ text: `${order.side} ${whole(order.shares)}`, look: order.side }),
  },
  {
    title: "Progress", className: "text", key: doneShare, draw: drawProgress,
    // Rounded down, so that 100% means done.
    cell: (order) => ({ look: "bar", below: `${Math.floor(100 * doneShare(order))}% done` }),
  },
  { title: "Now", subtitle: "this instant", key: (order) => order.moc ?? order.market, cell: nowCell },
  {
    title: "For the cross", key: (order) => order.expected_in_cross,
    cell: (order) => ({ text: whole(order.expected_in_cross), below: order.is_fixed ? "sent" : "expected" }),
  },
  sharesColumn("Traded", "at the quotes", (order) => order.traded),
  sharesColumn("Left", "", (order) => order.left),
  { ...textColumn("Note", (order) => order.note ?? ""), className: "text note" },
];
