// Numbers and times as a desk reads them. Text reaches the page only through textContent.

const NONE = "–";
const isKnown = (value) => value !== null && value !== undefined;
const worded = (options) => {
  const format = new Intl.NumberFormat("en-US", options);
  return (value) => (isKnown(value) ? format.format(value).replace("-", "−") : NONE);
};
const decimals = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });

const whole = worded(decimals(0));
const percent = worded({ style: "percent" });
const plain = worded({ maximumSignificantDigits: 4 });
const signed = worded({ ...decimals(1), signDisplay: "exceptZero" });
const signedPlain = worded({ maximumSignificantDigits: 2, signDisplay: "exceptZero" });
const compactMoney = { style: "currency", currency: "USD", notation: "compact" };
const dollars = worded({ ...compactMoney, minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const roundDollars = worded({ ...compactMoney, maximumSignificantDigits: 4 });
const cents = worded(decimals(2));
const pennyPrice = worded(decimals(4));
// Below a dollar, Nasdaq's tick is a hundredth of a cent.
const price = (value) => (value < 1 ? pennyPrice(value) : cents(value));

const twoDigits = (value) => String(Math.floor(value)).padStart(2, "0");
const timeOfDay = (seconds) =>
  [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(twoDigits).join(":");
const minuteOfDay = (seconds) => timeOfDay(seconds).slice(0, 5);

function duration(seconds) {
  const text = timeOfDay(Math.ceil(seconds));
  return text.replace(/^00:/, "").replace(/^0(?=\d)/, "");
}

function ageText(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Leaves alone what has not changed, so that a reader's selection survives.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
