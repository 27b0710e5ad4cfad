// Text formatting. Mirrors everdict/core/formatting.py; tests/browser/test_formatting.py compares the two.

/** @typedef {"percent" | "usd" | "tokens" | "seconds" | "number"} Unit */

export const UNKNOWN_VALUE = "–";
const ESTIMATE_PREFIX = "≈";
const USAGE_METRICS = ["usd", "tokens", "seconds"];

const fixedFormats = new Map();
const scientificFormat = new Intl.NumberFormat("en-US", {
  notation: "scientific",
  maximumSignificantDigits: 3,
  roundingMode: "halfEven",
});
const tickFormat = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

/**
 * Python rounds a float's exact value, with ties to even. Intl rounds its shortest decimal representation instead
 * (1.0005, not 1.000499...), unless it is passed the exact digits as a BigInt or a string.
 */
function toExactDecimal(value) {
  if (value === 0) return value; // both conversions would drop the sign of -0
  return Number.isInteger(value) ? BigInt(value) : value.toPrecision(100);
}

/** Equivalent to Python's `.{digits}f` format, or to `,.{digits}f` with `useGrouping`. */
function formatFixed(value, digits, { useGrouping = false } = {}) {
  const key = `${digits},${useGrouping}`;
  if (!fixedFormats.has(key)) {
    const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
    fixedFormats.set(key, new Intl.NumberFormat("en-US", { ...options, useGrouping }));
  }
  return fixedFormats.get(key).format(toExactDecimal(value));
}

/** Equivalent to Python's `.3g` format. */
function formatSignificant(value) {
  const rounded = scientificFormat.format(toExactDecimal(value));
  const [mantissa, exponent] = rounded.split("E").map(Number);
  if (exponent >= -4 && exponent < 3) return String(Number(rounded));
  return `${mantissa}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}

export function formatCount(value) {
  return formatFixed(value, 0, { useGrouping: true });
}

function formatNumber(value) {
  const magnitude = Math.abs(value);
  if (magnitude >= 1e15 || (magnitude > 0 && magnitude < 0.001)) return formatSignificant(value);
  if (magnitude >= 1000) return formatCount(value);
  return formatFixed(value, magnitude >= 100 ? 1 : 3);
}

function formatPercent(value) {
  return `${formatFixed(value * 100, 1)}%`;
}

function formatUsd(value) {
  const magnitude = Math.abs(value);
  const prefix = value < 0 ? "-$" : "$";
  if (magnitude >= 10) return prefix + formatFixed(magnitude, 2, { useGrouping: true });
  return prefix + formatFixed(magnitude, magnitude > 0 && magnitude < 0.001 ? 6 : 4);
}

function formatCompact(value) {
  if (Math.abs(value) >= 1e6) return `${formatFixed(value / 1e6, 2)}M`;
  if (Math.abs(value) >= 1e4) return `${formatFixed(value / 1e3, 1)}k`;
  return formatCount(value);
}

function formatDuration(seconds) {
  if (Math.abs(seconds) >= 7200) return `${formatFixed(seconds / 3600, 1)} h`;
  if (Math.abs(seconds) >= 120) return `${formatFixed(seconds / 60, 1)} min`;
  return `${formatFixed(seconds, 1)} s`;
}

const FORMATTERS = {
  percent: formatPercent,
  usd: formatUsd,
  tokens: formatCompact,
  seconds: formatDuration,
  number: formatNumber,
};

/** @returns {Unit} */
export function getUnit(metric, isPassRate = false) {
  if (isPassRate) return "percent";
  return USAGE_METRICS.includes(metric) ? metric : "number";
}

/**
 * @param {?number} value
 * @param {Unit} unit
 */
export function formatValue(value, unit, isEstimated = false) {
  if (value == null) return UNKNOWN_VALUE;
  const text = FORMATTERS[unit](value);
  return isEstimated ? ESTIMATE_PREFIX + text : text;
}

/** Format a difference with its sign. A difference of pass rates is in percentage points. */
export function formatDelta(value, unit) {
  if (value == null) return UNKNOWN_VALUE;
  const magnitude = Math.abs(value);
  const text = unit === "percent" ? `${formatFixed(magnitude * 100, 1)} pts` : formatValue(magnitude, unit);
  if (value === 0) return text;
  return value > 0 ? `+${text}` : `-${text}`;
}

/** @param {?[number, number]} interval */
export function formatInterval(interval, unit) {
  if (interval == null) return UNKNOWN_VALUE;
  return interval.map((bound) => formatValue(bound, unit)).join(" to ");
}

/** Format an axis tick, without trailing zeros. */
export function formatTick(value, unit) {
  switch (unit) {
    case "percent":
      return `${tickFormat.format(value * 100)}%`;
    case "usd":
      return `$${tickFormat.format(value)}`;
    case "seconds":
      return `${tickFormat.format(value)} s`;
    default:
      return tickFormat.format(value);
  }
}

/** Format as "1 case" or "1,200 cases". */
export function formatQuantity(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Format an ISO 8601 timestamp in UTC as "2026-11-02 09:30 UTC". */
export function formatTimestamp(timestamp) {
  return `${timestamp.slice(0, 16).replace("T", " ")} UTC`;
}

export function truncateText(text, maxLength) {
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}
